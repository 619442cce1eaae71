// The core differentiates with no Python in the process.

#include "oneflow/autograd/engine.h"

#include <gtest/gtest.h>

#include "oneflow/autograd/variable.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/matmul.api.h"
#include "oneflow/ops/reduce.api.h"

namespace oneflow::autograd {
namespace {

std::vector<float> ValuesOf(const Tensor& tensor) {
  EXPECT_TRUE(tensor.is_contiguous());
  const auto* first = reinterpret_cast<const float*>(tensor.data());
  return {first, first + tensor.numel()};
}

TEST(Engine, RunsForwardAndBackwardOnce) {
  const Tensor x = ops::Arange(1.0, 4.0);
  SetRequiresGrad(x, true);
  const Tensor loss = ops::Sum(ops::Square(ops::Mv(ops::Ones({2, 3}), ops::Mul(x, x))));
  EXPECT_EQ(ValuesOf(loss), std::vector<float>{2 * 14 * 14});
  RunBackward({loss}, {Tensor()}, {}, {});
  EXPECT_EQ(ValuesOf(Grad(x)), (std::vector<float>{112, 224, 336}));
  EXPECT_THROW(RunBackward({loss}, {Tensor()}, {}, {}), Error);
}

TEST(Engine, DifferentiatesAGradient) {
  const Tensor x = ops::Arange(1.0, 4.0);
  SetRequiresGrad(x, true);
  const auto derivative = [&](const Tensor& y) {
    return RunBackward({ops::Sum(y)}, {Tensor()}, {x},
                       {.retain_graph = true, .create_graph = true, .accumulate = false})[0];
  };
  const Tensor first = derivative(ops::Mul(ops::Square(x), x));
  EXPECT_EQ(ValuesOf(first), (std::vector<float>{3, 12, 27}));
  EXPECT_EQ(ValuesOf(derivative(first)), (std::vector<float>{6, 12, 18}));
  EXPECT_FALSE(Grad(x).defined());
}

}  // namespace
}  // namespace oneflow::autograd
