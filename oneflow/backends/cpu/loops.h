#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "oneflow/backends/cpu/isa.h"
#include "oneflow/backends/cpu/matrix.h"
#include "oneflow/base/dtype.h"
#include "oneflow/device/generator.h"
#include "oneflow/dispatch/pointwise.h"

// The inner loops of the CPU kernels. The files in simd/ are compiled once for each instruction
// set, each time in its own namespace, and define the tables declared here. They must run no code
// at load time, since every CPU loads all of them.
//
// Loops are serial and take contiguous data of a compute type. Strides, other dtypes and threads
// are the business of the kernels, which are compiled once.
namespace oneflow::cpu {

#if defined(__x86_64__)
#define ONEFLOW_DECLARE_LOOPS(Table)                                        \
  namespace baseline {                                                      \
  extern const Table k##Table;                                              \
  }                                                                         \
  namespace avx2 {                                                          \
  extern const Table k##Table;                                              \
  }                                                                         \
  namespace avx512 {                                                        \
  extern const Table k##Table;                                              \
  }                                                                         \
  inline const Table& Active##Table() {                                     \
    if (ActiveIsa() == Isa::kAvx512) return avx512::k##Table;               \
    return ActiveIsa() == Isa::kAvx2 ? avx2::k##Table : baseline::k##Table; \
  }
#else
#define ONEFLOW_DECLARE_LOOPS(Table) \
  namespace baseline {               \
  extern const Table k##Table;       \
  }                                  \
  inline const Table& Active##Table() { return baseline::k##Table; }
#endif

// One table of loops for each floating-point compute type.
template <template <class> class Loops>
struct ByFloatType {
  template <class T>
  const Loops<T>& Of() const {
    if constexpr (std::is_same_v<T, float>) {
      return f32;
    } else {
      return f64;
    }
  }

  Loops<float> f32;
  Loops<double> f64;
};

// One operand's part of a rectangle of elements. Strides are in bytes.
struct Tile {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

using CastLoop = void (*)(const Tile& to, const Tile& from, int64_t rows, int64_t columns);
struct CastLoops {
  CastLoop Between(DType from, DType to) const {
    return loops[static_cast<int>(from)][static_cast<int>(to)];
  }
  std::array<std::array<CastLoop, kNumRealDTypes>, kNumRealDTypes> loops;
};
ONEFLOW_DECLARE_LOOPS(CastLoops)

// The widest vector.
inline constexpr int64_t kVectorBytes = 64;

struct PointwiseSlots {
  std::array<const std::byte*, pointwise::kNumSlots> data;
  // These slots hold one value for all elements, repeated over kVectorBytes. One bit each.
  unsigned constant;
};
using PointwiseLoop = void (*)(std::byte* out, const PointwiseSlots& slots, int64_t count);
// One variant of one functor, by ComputeIndex. Null outside its domain.
using PointwiseLoopSet = std::array<PointwiseLoop, 4>;
struct PointwiseLoops {
  // In the order of pointwise::AllFunctors.
  const std::array<PointwiseLoopSet, pointwise::kNumVariants>* functors;
};
ONEFLOW_DECLARE_LOOPS(PointwiseLoops)

enum class Combine : uint8_t { kSum, kProd, kMax, kMin, kSquares };
// Combines `in`, whose rows are contiguous, into `totals`: double for floats, else int64.
using ReduceLoop = void (*)(const Tile& totals, const Tile& in, int64_t rows, int64_t columns);
// The position of a row's first NaN, or else of its first extreme.
using FindLoop = int64_t (*)(const std::byte* row, int64_t count);
struct ReduceLoops {
  std::array<std::array<ReduceLoop, 3>, 5> loops;  // By Combine, then ComputeIndex.
  std::array<FindLoop, 3> largest, smallest;
};
ONEFLOW_DECLARE_LOOPS(ReduceLoops)

template <class T>
struct SoftmaxLoopsOf {
  using Forward = void (*)(T* out, const T* in, int64_t count);
  using Backward = void (*)(T* out, const T* grad, const T* result, int64_t count);
  Forward softmax, log_softmax;
  Backward softmax_backward, log_softmax_backward;
};
using SoftmaxLoops = ByFloatType<SoftmaxLoopsOf>;
ONEFLOW_DECLARE_LOOPS(SoftmaxLoops)

// Element i of the data belongs to lane i % period, and the other arrays have an entry a lane.
template <class T>
struct LaneLoopsOf {
  // Adds a - a0 to `sums`, and (a - a0) * (b - b0) to `products`.
  void (*moments)(T* sums, T* products, const T* a, const T* a0, const T* b, const T* b0,
                  int64_t count, int64_t period);
  // out = (x - x0) * scale + shift, plus g * g_scale unless g is null.
  void (*affine)(T* out, const T* x, const T* x0, const T* scale, const T* shift, const T* g,
                 const T* g_scale, int64_t count, int64_t period);
};
using LaneLoops = ByFloatType<LaneLoopsOf>;
ONEFLOW_DECLARE_LOOPS(LaneLoops)

// One row of layer normalisation. `weight` and `bias` may be null.
template <class T>
struct LayerNormLoopsOf {
  void (*forward)(T* out, const T* x, const T* weight, const T* bias, int64_t count, double eps);
  // Adds to the gradients of weight and bias.
  void (*backward)(T* x_grad, T* weight_grad, T* bias_grad, const T* grad, const T* x,
                   const T* weight, int64_t count, double eps);
};
using LayerNormLoops = ByFloatType<LayerNormLoopsOf>;
ONEFLOW_DECLARE_LOOPS(LayerNormLoops)

// The input positions of one pooling window along one axis.
struct Window {
  int64_t begin;
  int64_t end;
  int64_t step;
  int64_t weight;  // This axis's factor in an average's divisor.
};
// One [H, W, lanes] image, and its windows.
struct PoolPlane {
  std::span<const Window> rows;
  std::span<const Window> columns;
  int64_t input_width;
  int64_t lanes;
};
template <class T>
struct PoolLoopsOf {
  void (*max)(T* out, int32_t* indices, const T* in, const PoolPlane& plane);
  void (*average)(T* out, const T* in, const PoolPlane& plane);
  // Adds to `out`.
  void (*average_backward)(T* out, const T* grad, const PoolPlane& plane);
};
using PoolLoops = ByFloatType<PoolLoopsOf>;
ONEFLOW_DECLARE_LOOPS(PoolLoops)

inline constexpr int64_t kGemmRoom = 256 * 560;
struct GemmLoops {
  // As Gemm, with at least one column in `a`. `room` is kGemmRoom aligned floats.
  void (*multiply)(const Matrix<float>& out, const Matrix<float>& a, const Matrix<float>& b,
                   bool accumulate, float scale, float* room);
  // The same for a `b` that is one panel: dense, aligned, and a whole number of vectors wide, but
  // no wider than a tile.
  void (*multiply_panel)(const Matrix<float>& out, const Matrix<float>& a, const float* panel,
                         bool accumulate, float scale);
  // The tile of results that it works in, for dividing a product among threads.
  int64_t tile_rows;
  int64_t tile_columns;
};
ONEFLOW_DECLARE_LOOPS(GemmLoops)

// Both add `scale` times a product with one row to `out`. Each of `lines` is contiguous.
struct MatvecLoops {
  using Loop = void (*)(float* out, const Matrix<float>& row, const Matrix<float>& lines,
                        float scale);
  Loop sum_lines;  // row * lines.
  Loop dots;       // row * lines.Transposed(), for a contiguous row.
};
ONEFLOW_DECLARE_LOOPS(MatvecLoops)

// Between ChannelBlock() filters of shape [channels, taps] and the layout that convolution wants,
// [channels / block, taps, channel in block, filter].
struct FilterLoops {
  using Loop = void (*)(float* blocked, float* plain, int64_t channels, int64_t taps);
  Loop pack, unpack;
};
ONEFLOW_DECLARE_LOOPS(FilterLoops)

struct RandomLoops {
  // Four words for each position from `first` on.
  void (*philox)(uint32_t* out, RandomKey key, uint64_t first, int64_t positions);
};
ONEFLOW_DECLARE_LOOPS(RandomLoops)

}  // namespace oneflow::cpu
