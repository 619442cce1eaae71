#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/dispatch/special_functions.h"

namespace oneflow::cuda {
namespace {

__global__ void EvaluateAll(special::Function function, Array out, Array a, Array b, Array c,
                            int64_t count) {
  for (int64_t i = FirstItem(); i < count; i += ItemStep()) {
    const auto at = [&](const Array& operand) {
      return operand ? operand.Element<double>(i) : 0.0;
    };
    out.SetElement(i, special::Evaluate(function, at(a), at(b), at(c)));
  }
}

void Special(const KernelCall& call) {
  Stream& stream = call.stream;
  const Staged out = DenseOutput(stream, call.out[0]);
  const int64_t count = call.out[0].numel();
  Launch(stream, Grid::For(stream, count), EvaluateAll,
         call.attrs.As<special::SpecialAttrs>().function, out, DenseInput(stream, call.in[0]),
         DenseInput(stream, call.in[1]), DenseInput(stream, call.in[2]), count);
  out.Commit();
}

const CudaKernel kSpecial("special", Special);

}  // namespace
}  // namespace oneflow::cuda
