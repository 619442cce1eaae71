#include "oneflow/bindings/binding.h"

#include <array>

#include "oneflow/bindings/overrides.h"

namespace oneflow::python {
namespace {

struct Overload {
  Signature signature;
  PyObject* (*body)(const Arguments&);
};

// Never freed: Python keeps pointers into it.
struct Function {
  std::vector<Overload> overloads;
  Place place;
  std::string name;
  std::string doc;
  PyMethodDef definition{};
  PyObject* callable = nullptr;
};

bool AnyOverride(const RawCall& call) {
  const std::span values(call.positional.data(), call.positional.size() + call.num_keywords());
  return (call.self && Overrides(call.self)) || std::ranges::any_of(values, HoldsOverride);
}

[[gnu::noinline]] PyObject* CallOverride(const Function& function, const RawCall& call) {
  const Object args = Own(PyList_New(0));
  if (call.self) Check(PyList_Append(args.get(), call.self));
  for (PyObject* value : call.positional) Check(PyList_Append(args.get(), value));
  const Object kwargs = Own(PyDict_New());
  for (size_t i = 0; i < call.num_keywords(); ++i) {
    Check(PyDict_SetItem(kwargs.get(), call.keyword_name(i), call.keyword_value(i)));
  }
  return DispatchOverride(function.callable, Own(PyList_AsTuple(args.get())).get(), kwargs.get());
}

[[noreturn, gnu::cold]] void FailToMatch(const Function& function, const RawCall& call) {
  const bool several = function.overloads.size() > 1;
  std::string message = several ? "the arguments fit none of its forms:" : "";
  for (const Overload& overload : function.overloads) {
    Arguments arguments;
    if (arguments.Match(overload.signature, call)) continue;
    if (several) message += Join({"\n  ", overload.signature.ToString(), "\n      "});
    message += arguments.Explain(overload.signature, call);
  }
  Fail<kTypeError>(message);
}

// CPython gives a C function nothing to tell which name it was called by. So each gets an entry
// point of its own, which passes on an index into this table.
constexpr size_t kMaxFunctions = 2560;
std::array<Function*, kMaxFunctions> functions{};
size_t num_functions = 0;

[[gnu::noinline]] PyObject* Invoke(PyObject* self, PyObject* const* args, Py_ssize_t num_args,
                                   PyObject* keyword_names, size_t index) {
  const Function& function = *functions[index];
  return Guard(function.name, [&] {
    const RawCall call{function.place == kMethod ? self : nullptr,
                       {args, static_cast<size_t>(num_args)},
                       keyword_names};
    const bool overridable = function.name[0] != '_';
    Arguments arguments;
    for (const Overload& overload : function.overloads) {
      if (!arguments.Match(overload.signature, call)) continue;
      if (arguments.overridden() && overridable) return CallOverride(function, call);
      return overload.body(arguments);
    }
    // An object that is no tensor can stand in for one.
    if (overridable && AnyOverride(call)) return CallOverride(function, call);
    FailToMatch(function, call);
  });
}

template <size_t kIndex>
PyObject* Enter(PyObject* self, PyObject* const* args, Py_ssize_t num_args,
                PyObject* keyword_names) {
  return Invoke(self, args, num_args, keyword_names, kIndex);
}

template <size_t... kIndices>
constexpr auto EntryPoints(std::index_sequence<kIndices...>) {
  return std::array<decltype(&Enter<0>), sizeof...(kIndices)>{Enter<kIndices>...};
}

Function& AddFunction(std::string_view name, Place place) {
  static constexpr auto kEntryPoints = EntryPoints(std::make_index_sequence<kMaxFunctions>());
  Require(num_functions < kMaxFunctions, "the bindings have outgrown kMaxFunctions");
  auto* const function = new Function{{}, place, std::string(name)};
  const auto entry = reinterpret_cast<void*>(kEntryPoints[num_functions]);
  function->definition = {function->name.c_str(), reinterpret_cast<PyCFunction>(entry),
                          METH_FASTCALL | METH_KEYWORDS};
  functions[num_functions++] = function;
  return *function;
}

// Adds a function for each name and place, and returns those.
std::span<Function* const> AddFunctions(std::span<const Binding> bindings) {
  const size_t start = num_functions;
  const auto added = [&] { return std::span(functions).subspan(start, num_functions - start); };
  for (const Binding& binding : bindings) {
    Signature signature(binding.signature, binding.place == kMethod);
    const auto earlier = added();
    const auto found = std::ranges::find_if(earlier, [&](const Function* function) {
      return function->place == binding.place && function->name == signature.name;
    });
    Function& function =
        found == earlier.end() ? AddFunction(signature.name, binding.place) : **found;
    if (!function.doc.empty()) function.doc += "\n\n";
    function.doc.append(signature.ToString()).append("\n\n").append(binding.doc);
    function.definition.ml_doc = function.doc.c_str();
    function.overloads.push_back({std::move(signature), binding.body});
  }
  return added();
}

void AddToType(PyTypeObject* type, const char* name, PyObject* value) {
  Check(PyDict_SetItemString(type->tp_dict, name, value));
  PyType_Modified(type);
}

PyObject* CallPropertyOverride(const Property& property, const char* method,
                               std::initializer_list<PyObject*> args) {
  const Object descriptor = Attribute(AsObject(tensor_type), property.name);
  return DispatchOverride(Attribute(descriptor.get(), method).get(), Tuple(args).get(), nullptr);
}

PyObject* GetProperty(PyObject* self, void* closure) {
  const auto& property = *static_cast<const Property*>(closure);
  try {
    if (Overrides(self) && !property.keeps_identity && property.name[0] != '_') {
      return CallPropertyOverride(property, "__get__", {self});
    }
    return property.get(self);
  } catch (...) {
    // Not Guard, which would measure the name on every read.
    SetErrorFromException(property.name);
    return nullptr;
  }
}

int SetProperty(PyObject* self, PyObject* value, void* closure) {
  const auto& property = *static_cast<const Property*>(closure);
  return Guard(property.name, [&] {
    if (value && Overrides(self)) {
      Own(CallPropertyOverride(property, "__set__", {self, value}));
    } else {
      property.set(self, value);
    }
    return 0;
  });
}

}  // namespace

void Define(PyObject* module, std::span<const Binding> bindings, PyTypeObject* type) {
  const Object package_name = Own(PyUnicode_FromString("oneflow"));
  const Object module_name = Own(PyModule_GetNameObject(module));
  for (Function* function : AddFunctions(bindings)) {
    const char* const name = function->name.c_str();
    PyObject* const home = (function->place == kFunction ? package_name : module_name).get();
    function->callable =
        Own(function->place == kMethod ? PyDescr_NewMethod(type, &function->definition)
                                       : PyCFunction_NewEx(&function->definition, module, home))
            .Leak();
    switch (function->place) {
      case kFunction:
        Export(module, name, function->callable);
        break;
      case kPrivate:
        Check(PyModule_AddObjectRef(module, name, function->callable));
        break;
      case kMethod:
        AddToType(type, name, function->callable);
        break;
      case kStaticMethod:
        AddToType(type, name, Own(PyStaticMethod_New(function->callable)).get());
        break;
    }
  }
}

PyObject* NewFunction(std::span<const Binding> overloads) {
  Function& function = *AddFunctions(overloads).front();
  function.callable = Own(PyCFunction_New(&function.definition, nullptr)).Leak();
  return function.callable;
}

void DefineProperties(std::span<const Property> properties, PyTypeObject* type) {
  for (const Property& property : properties) {
    // Never freed: the descriptor points to it.
    auto* const definition =
        new PyGetSetDef{property.name, GetProperty, property.set ? SetProperty : nullptr,
                        property.doc, const_cast<Property*>(&property)};
    AddToType(type, property.name, Own(PyDescr_NewGetSet(type, definition)).get());
  }
}

}  // namespace oneflow::python
