#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/vector_math.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

template <class T>
struct Rows {
  using V = Vector<T>;
  static constexpr T kLowest = -std::numeric_limits<T>::infinity();

  // A NaN may get lost here, but reaches the result through the sum of exponentials.
  static T Largest(const T* in, int64_t count) {
    V largest = kLowest;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const V values = V::Load(in + i, count - i, kLowest);
      largest = Select(values > largest, values, largest);
    }
    return largest.Largest();
  }

  static void Softmax(T* out, const T* in, int64_t count) {
    const T shift = Largest(in, count);
    const T scale = 1 / RowSum<T>(count, [&](int64_t i) {
                      const V power = Exp(V::Load(in + i, count - i, kLowest) - shift);
                      power.Store(out + i, count - i);
                      return power;
                    });
    for (int64_t i = 0; i < count; ++i) out[i] *= scale;
  }

  static void LogSoftmax(T* out, const T* in, int64_t count) {
    const T shift = Largest(in, count);
    const T log_total = std::log(RowSum<T>(
        count, [&](int64_t i) { return Exp(V::Load(in + i, count - i, kLowest) - shift); }));
    for (int64_t i = 0; i < count; ++i) out[i] = (in[i] - shift) - log_total;
  }

  static void SoftmaxBackward(T* out, const T* grad, const T* result, int64_t count) {
    const T total = RowSum<T>(count, [&](int64_t i) {
      return V::Load(grad + i, count - i, 0) * V::Load(result + i, count - i, 0);
    });
    for (int64_t i = 0; i < count; ++i) out[i] = result[i] * (grad[i] - total);
  }

  static void LogSoftmaxBackward(T* out, const T* grad, const T* result, int64_t count) {
    const T total = RowSum<T>(count, [&](int64_t i) { return V::Load(grad + i, count - i, 0); });
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const int64_t rest = count - i;
      (V::Load(grad + i, rest, 0) - Exp(V::Load(result + i, rest, 0)) * total).Store(out + i, rest);
    }
  }

  static constexpr SoftmaxLoopsOf<T> kLoops{Softmax, LogSoftmax, SoftmaxBackward,
                                            LogSoftmaxBackward};
};

}  // namespace

constinit const SoftmaxLoops kSoftmaxLoops{Rows<float>::kLoops, Rows<double>::kLoops};

}  // namespace oneflow::cpu::ONEFLOW_ISA
