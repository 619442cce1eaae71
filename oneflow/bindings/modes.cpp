#include "oneflow/autograd/node.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

// The switches behind Python's context managers.
namespace oneflow::python {
namespace {

// Holds one Python object for the core, which may drop it without the GIL.
template <class Base>
class Holding : public Base {
 public:
  explicit Holding(Object object) : object_(object.Leak()) {}
  ~Holding() override { Host().release(object_); }

 protected:
  PyObject* object() const { return object_; }
  PyObject* first() const { return PyTuple_GET_ITEM(object_, 0); }
  PyObject* second() const { return PyTuple_GET_ITEM(object_, 1); }

 private:
  PyObject* object_;
};

// The pair (unpack, what pack returned).
class PackedObject final : public Holding<PackedTensor> {
 public:
  using Holding::Holding;

  void* host_object() const override { return object(); }
  Tensor Unpack() const override {
    const Object result = Call(first(), {second()});
    Require<kTypeError>(IsTensor(result.get()),
                        "the unpack hook must return a tensor, but returned ",
                        TypeName(result.get()));
    return TensorOf(result.get());
  }
};

// The pair (pack, unpack).
class HookPair final : public Holding<SavedTensorHooks> {
 public:
  using Holding::Holding;

  Ref<PackedTensor> Pack(const Tensor& tensor) const override {
    const Object packed = Call(first(), {Own(ToPython(tensor)).get()});
    return MakeRef<PackedObject>(Tuple({second(), packed.get()}));
  }
};

std::optional<DType>& AutocastFor(const Arguments& a) {
  return ThreadAutocast()[static_cast<int>(Device::Parse(a.Get<std::string_view>(0)).type)];
}

constexpr Binding kBindings[] = {
    {kFunction, "is_grad_enabled() -> bool", "Whether this thread records history.",
     [](const Arguments&) { return ToPython(GradEnabled()); }},
    {kPrivate, "_set_grad_enabled(bool mode) -> None", "Sets whether this thread records history.",
     [](const Arguments& a) {
       SetGradEnabled(a.Get<bool>(0));
       return None();
     }},
    {kFunction, "is_inference_mode_enabled() -> bool", "Whether this thread is in inference mode.",
     [](const Arguments&) { return ToPython(InferenceModeEnabled()); }},
    {kPrivate, "_set_inference_mode(bool mode) -> bool",
     "Sets inference mode, and returns the old setting.",
     [](const Arguments& a) {
       const bool previous = InferenceModeEnabled();
       SetInferenceMode(a.Get<bool>(0));
       return ToPython(previous);
     }},
    {kMethod, "is_inference(Tensor self) -> bool",
     "Whether this tensor's memory was allocated in inference mode.",
     [](const Arguments& a) { return ToPython(a.tensor(0).storage().is_inference()); }},
    {kFunction, "is_anomaly_enabled() -> bool", "Whether anomaly mode is on.",
     [](const Arguments&) { return ToPython(autograd::AnomalyEnabled()); }},
    {kFunction, "is_anomaly_check_nan_enabled() -> bool",
     "Whether anomaly mode, when on, raises on a NaN gradient.",
     [](const Arguments&) { return ToPython(autograd::AnomalyChecksNan()); }},
    {kPrivate, "_set_anomaly_mode(bool enabled, bool check_nan) -> None",
     "Sets anomaly mode for the process.",
     [](const Arguments& a) {
       autograd::SetAnomalyMode(a.Get<bool>(0), a.Get<bool>(1));
       return None();
     }},
    {kPrivate, "_get_autocast(str device_type) -> dtype | None",
     "The dtype that autocast lowers to, while it is on.",
     [](const Arguments& a) { return ToPython(AutocastFor(a)); }},
    {kPrivate, "_set_autocast(str device_type, DType? dtype) -> None",
     "Turns autocast on, or with None off.",
     [](const Arguments& a) {
       const std::optional<DType> dtype = a.Optional<DType>(1);
       Require<kValueError>(!dtype || IsFloating(*dtype), "autocast needs a floating-point dtype");
       AutocastFor(a) = dtype;
       return None();
     }},
    {kPrivate, "_push_saved_tensor_hooks(object pack, object unpack) -> None",
     "Makes these hooks the innermost on this thread.",
     [](const Arguments& a) {
       PushSavedTensorHooks(MakeRef<HookPair>(Tuple({a.object(0), a.object(1)})));
       return None();
     }},
    {kPrivate, "_pop_saved_tensor_hooks() -> None", "Removes the innermost hooks.",
     [](const Arguments&) {
       PopSavedTensorHooks();
       return None();
     }},
};

}  // namespace

void DefineModes(PyObject* module) { Define(module, kBindings); }

}  // namespace oneflow::python
