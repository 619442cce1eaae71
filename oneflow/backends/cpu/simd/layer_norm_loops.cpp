#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

template <class T>
struct Row {
  using V = Vector<T>;

  Row(const T* x, int64_t count, double eps) : x(x), count(count) {
    const auto size = static_cast<T>(count);
    mean = RowSum<T>(count, [&](int64_t i) { return V::Load(x + i, count - i, 0); }) / size;
    const T variance =
        RowSum<T>(count, [&](int64_t i) { return Centered(i) * Centered(i); }) / size;
    inv_std = 1 / std::sqrt(variance + static_cast<T>(eps));
  }

  // Zero in the lanes past the end.
  V Centered(int64_t i) const { return V::Load(x + i, count - i, mean) - mean; }

  const T* x;
  int64_t count;
  T mean;
  T inv_std;
};

template <class T>
void Forward(T* __restrict out, const T* x, const T* weight, const T* bias, int64_t count,
             double eps) {
  const Row<T> row(x, count, eps);
  for (int64_t i = 0; i < count; ++i) {
    T value = (x[i] - row.mean) * row.inv_std;
    if (weight) value *= weight[i];
    out[i] = bias ? value + bias[i] : value;
  }
}

template <class T>
void Backward(T* __restrict x_grad, T* __restrict weight_grad, T* __restrict bias_grad,
              const T* grad, const T* x, const T* weight, int64_t count, double eps) {
  using V = Vector<T>;
  const Row<T> row(x, count, eps);
  for (int64_t i = 0; i < count; ++i) {
    weight_grad[i] += grad[i] * (x[i] - row.mean) * row.inv_std;
    bias_grad[i] += grad[i];
    x_grad[i] = weight ? grad[i] * weight[i] : grad[i];
  }
  const auto size = static_cast<T>(count);
  const auto scaled = [&](int64_t i) { return V::Load(x_grad + i, count - i, 0); };
  const T offset = RowSum<T>(count, scaled) / size;
  const T slope = RowSum<T>(count, [&](int64_t i) { return scaled(i) * row.Centered(i); }) / size *
                  row.inv_std * row.inv_std;
  for (int64_t i = 0; i < count; ++i)
    x_grad[i] = (x_grad[i] - offset - (x[i] - row.mean) * slope) * row.inv_std;
}

}  // namespace

constinit const LayerNormLoops kLayerNormLoops{{Forward<float>, Backward<float>},
                                               {Forward<double>, Backward<double>}};

}  // namespace oneflow::cpu::ONEFLOW_ISA
