#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "oneflow/backends/cuda/pointwise_source.h"
#include "oneflow/backends/cuda/runtime_compiler.h"
#include "oneflow/dispatch/pointwise_functors.h"

namespace oneflow::cuda {
namespace {

using pointwise::Instruction;
using testing::HasSubstr;
using testing::StartsWith;

// Each instruction reads the result of the one before, so that none is dead code.
FusedGroup ChainOfAllFunctors(DType dtype) {
  FusedGroup group{{}, {dtype, dtype, DType::kBool}, 1, 8, false, 0};
  for (int64_t functor = 0; const pointwise::Spec& spec : pointwise::AllFunctors::kSpecs) {
    for (int variant = 0; HasFloats(spec.domain) && variant < pointwise::kNumVariants; ++variant) {
      if (variant > 0 && !spec.HasGradKernel(variant - 1)) continue;
      const int64_t last = 1 + std::ssize(group.instructions);
      group.instructions.push_back(
          {functor,
           variant,
           {static_cast<int64_t>(ComputeType(dtype)), static_cast<int64_t>(dtype)},
           {last, 0, 1, Instruction::kNone, last, last},
           Instruction::kNone});
    }
    ++functor;
  }
  group.instructions.back().output = 0;
  return group;
}

TEST(GeneratedSource, EveryFunctorCompilesUnderNvrtc) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const FusedGroup group = ChainOfAllFunctors(dtype);
    EXPECT_GT(group.instructions.size(), pointwise::AllFunctors::kSize);
    EXPECT_THAT(CompileForDevice(SourceOf(group), 90), StartsWith("\177ELF"));
  }
}

TEST(GeneratedSource, QuadsMoveInOneInstructionAndANewerDeviceGetsPtx) {
  FusedGroup group = ChainOfAllFunctors(DType::kFloat32);
  group.instructions.resize(2);
  group.instructions[0].sources[0] = 0;
  group.instructions[1].output = 0;
  group.has_quads = true;
  const std::string ptx = CompileForDevice(SourceOf(group), 990);
  EXPECT_THAT(ptx, testing::ContainsRegex("ld[.a-z]*\\.v[24]\\."));
  EXPECT_THAT(ptx, testing::ContainsRegex("st[.a-z]*\\.v[24]\\."));
  EXPECT_THAT(ptx, testing::Not(HasSubstr(".local")));
}

}  // namespace
}  // namespace oneflow::cuda
