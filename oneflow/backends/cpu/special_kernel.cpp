#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/special_functions.h"

namespace oneflow::cpu {
namespace {

void Special(const KernelCall& call) {
  const special::Function function = call.attrs.As<special::SpecialAttrs>().function;
  const auto stage = [&](size_t i) {
    return Staged::Input(call.stream, call.in[i], DType::kFloat64);
  };
  const std::array in{stage(0), stage(1), stage(2)};
  const Staged out = Staged::Output(call.stream, call.out[0], DType::kFloat64);
  ParallelFor(call.out[0].numel(), GrainFor(32), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto at = [&](size_t k) { return call.in[k].present ? in[k].as<double>()[i] : 0.0; };
      out.as<double>()[i] = special::Evaluate(function, at(0), at(1), at(2));
    }
  });
  out.Commit();
}

const CpuKernel kSpecial("special", Special);

}  // namespace
}  // namespace oneflow::cpu
