#include <random>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"
#include "oneflow/ops/copy.h"

namespace oneflow::python {
namespace {

constexpr int64_t kStateBytes = sizeof(RandomKey);

Generator& Self(const Arguments& a) { return *GeneratorBox::Of(a.object(0)); }

// A graph draws when it runs, so a state that is read or set while it is traced means nothing.
Generator& Untraced(const Arguments& a) {
  if (Tracing()) FailTracing("a generator's state cannot be read or set while a graph is traced");
  return Self(a);
}

constexpr Binding kConstructor[] = {
    {kPrivate, "Generator(Device? device=None) -> Generator", "",
     [](const Arguments& a) {
       const Device device = ResolveDevice(a.Get<Device>(0, {}));
       Require(!device.is_meta(), "the meta device draws no numbers, so it has no generators");
       return GeneratorBox::New(MakeRef<Generator>(device));
     }},
};

// Any signed or unsigned 64-bit integer.
uint64_t SeedFrom(PyObject* object) {
  Require(IsIntegerLike(object), "the seed must be an int, but got ", TypeName(object));
  const Object seed = Own(PyNumber_Index(object));
  int overflow = 0;
  const int64_t as_signed = PyLong_AsLongLongAndOverflow(seed.get(), &overflow);
  if (overflow == 0) return as_signed;
  const uint64_t as_unsigned = PyLong_AsUnsignedLongLong(seed.get());
  if (PyErr_Occurred()) {
    PyErr_Clear();
    Fail<kValueError>("the seed must fit in 64 bits");
  }
  return as_unsigned;
}

PyObject* SeedFromEntropy(const Arguments& a) {
  std::random_device entropy;
  const uint64_t seed = std::uniform_int_distribution<uint64_t>()(entropy);
  Untraced(a).SetState({seed, 0});
  return ToPython(seed);
}

PyObject* GetState(const Arguments& a) {
  Tensor state = Tensor::Allocate({{kStateBytes}, {1}, DType::kUInt8, {}});
  const RandomKey key = Untraced(a).state();
  std::memcpy(state.data(), &key, kStateBytes);
  return ToPython(std::move(state));
}

PyObject* SetState(const Arguments& a) {
  const Tensor state = ops::Contiguous(a.tensor(1).Detached());
  Require<kTypeError>(state.dtype() == DType::kUInt8 && state.device().is_cpu(),
                      "the state must be a uint8 tensor on the CPU, but got ", state.dtype(),
                      " on ", state.device());
  Require(state.numel() == kStateBytes, "the state must have ", kStateBytes, " bytes, but has ",
          state.numel());
  RandomKey key;
  std::memcpy(static_cast<void*>(&key), state.data(), kStateBytes);
  Untraced(a).SetState(key);
  return Py_NewRef(a.object(0));
}

constexpr Binding kMethods[] = {
    {kMethod, "manual_seed(Generator self, object seed) -> Generator", "Starts afresh from `seed`.",
     [](const Arguments& a) {
       Untraced(a).SetState({SeedFrom(a.object(1)), 0});
       return Py_NewRef(a.object(0));
     }},
    {kMethod, "seed(Generator self) -> int",
     "Starts afresh from the system's entropy, and returns the seed.", SeedFromEntropy},
    {kMethod, "initial_seed(Generator self) -> int", "The seed that it last started from.",
     [](const Arguments& a) { return ToPython(Self(a).state().seed); }},
    {kMethod, "get_state(Generator self) -> Tensor", "The state, as 16 bytes.", GetState},
    {kMethod, "set_state(Generator self, Tensor new_state) -> Generator",
     "Goes back to a state from `get_state`.", SetState},
    {kMethod, "__setstate__(Generator self, Tensor state) -> Generator", "For pickle.", SetState},
    {kMethod, "__reduce__(Generator self) -> tuple", "For pickle.",
     [](const Arguments& a) {
       const Object arguments = Own(TupleOf(Self(a).device()));
       return Tuple({AsObject(GeneratorBox::type), arguments.get(), Own(GetState(a)).get()}).Leak();
     }},
};

constexpr Property kProperties[] = {
    {"device", "The device that it draws for.",
     [](PyObject* self) { return ToPython(GeneratorBox::Of(self)->device()); }},
};

}  // namespace

void DefineGenerator(PyObject* module) {
  GeneratorBox::type = DefineFinalType(
      module, "oneflow.Generator",
      "Generator(device=None)\n\nA source of random numbers, for the `generator=` of random ops.",
      sizeof(GeneratorBox),
      {Slot(Py_tp_new, Construct<kConstructor>), Slot(Py_tp_dealloc, GeneratorBox::Dealloc)});
  Define(module, kMethods, GeneratorBox::type);
  DefineProperties(kProperties, GeneratorBox::type);
  Generator& fallback = DefaultGenerator({});
  Export(module, "default_generator",
         Own(GeneratorBox::New(Ref<Generator>::Share(&fallback))).get());
}

}  // namespace oneflow::python
