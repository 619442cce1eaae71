#include <algorithm>
#include <vector>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

Window WindowAt(const PoolAxis& axis, int64_t index, bool count_padding) {
  if (axis.kernel == 0) {
    const int64_t begin = index * axis.input / axis.output;
    const int64_t end = CeilDiv((index + 1) * axis.input, axis.output);
    return {begin, end, 1, end - begin};
  }
  const int64_t first = index * axis.stride - axis.padding;
  const int64_t padded_end =
      std::min(first + (axis.kernel - 1) * axis.dilation + 1, axis.input + axis.padding);
  const int64_t begin = first < 0 ? first + CeilDiv(-first, axis.dilation) * axis.dilation : first;
  const int64_t end = std::min(padded_end, axis.input);
  return {begin, end, axis.dilation, count_padding ? padded_end - first : end - begin};
}

// The planes of one pooling call. All its tensors take the layout of the large, unpooled one.
class Pooling {
 public:
  Pooling(const KernelCall& call, const TensorArg& large)
      : stream_(call.stream),
        attrs_(call.attrs.As<PoolAttrs>()),
        planes_(Planes::Of(large)),
        count_(large.shape[0] * large.shape[1] / planes_.lanes) {
    for (int i = 0; i < 2; ++i) {
      for (int64_t index = 0; index < attrs_.axes[i].output; ++index) {
        Window& window =
            windows_[i].emplace_back(WindowAt(attrs_.axes[i], index, attrs_.count_padding));
        if (attrs_.divisor != 0) window.weight = i == 0 ? attrs_.divisor : 1;
      }
    }
  }

  Staged In(const TensorArg& arg, DType dtype) const {
    return Staged::Input(stream_, arg, dtype, planes_.LayoutFor(arg.shape));
  }
  Staged Out(const TensorArg& arg, DType dtype) const {
    return Staged::Output(stream_, arg, dtype, planes_.LayoutFor(arg.shape));
  }

  PoolPlane plane() const {
    return {windows_[0], windows_[1], attrs_.axes[1].input, planes_.lanes};
  }
  int64_t large_size() const { return attrs_.axes[0].input * attrs_.axes[1].input * planes_.lanes; }
  int64_t small_size() const {
    return attrs_.axes[0].output * attrs_.axes[1].output * planes_.lanes;
  }

  // Calls `body` with the offsets of each plane in the large and the small tensors.
  void ForEachPlane(FunctionRef<void(int64_t large, int64_t small)> body) const {
    ParallelFor(count_, GrainFor(large_size() + small_size()), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i * large_size(), i * small_size());
    });
  }

 private:
  Stream& stream_;
  PoolAttrs attrs_;
  Planes planes_;
  int64_t count_;
  std::array<std::vector<Window>, 2> windows_;
};

// Integers pass through double, which is exact below 2^53.
void VisitPoolType(DType dtype, const auto& visit) {
  VisitFloatType(IsFloating(dtype) ? dtype : DType::kFloat64, visit);
}

void MaxPool(const KernelCall& call) {
  VisitPoolType(call.in[0].dtype, [&]<class T>(T) {
    const Pooling pooling(call, call.in[0]);
    const Staged in = pooling.In(call.in[0], kDTypeOf<T>);
    const Staged out = pooling.Out(call.out[0], kDTypeOf<T>);
    const Staged indices = pooling.Out(call.out[1], DType::kInt32);
    pooling.ForEachPlane([&](int64_t large, int64_t small) {
      ActivePoolLoops().Of<T>().max(out.as<T>() + small, indices.as<int32_t>() + small,
                                    in.as<T>() + large, pooling.plane());
    });
    out.Commit();
    indices.Commit();
  });
}

void AvgPool(const KernelCall& call) {
  VisitPoolType(call.in[0].dtype, [&]<class T>(T) {
    const Pooling pooling(call, call.in[0]);
    const Staged in = pooling.In(call.in[0], kDTypeOf<T>);
    const Staged out = pooling.Out(call.out[0], kDTypeOf<T>);
    pooling.ForEachPlane([&](int64_t large, int64_t small) {
      ActivePoolLoops().Of<T>().average(out.as<T>() + small, in.as<T>() + large, pooling.plane());
    });
    out.Commit();
  });
}

template <class T>
void AddAtIndices(T* out, const T* grad, const int32_t* indices, const Pooling& pooling) {
  const int64_t lanes = pooling.plane().lanes;
  const int64_t pixels = pooling.large_size() / lanes;
  for (int64_t at = 0, end = pooling.small_size(); at < end; at += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      // A saved-tensor hook can hand back any values.
      const int64_t pixel = static_cast<uint32_t>(indices[at + lane]);
      if (pixel >= pixels)
        Fail<kIndexError>("a saved index is out of bounds for ", pixels, " pixels");
      out[pixel * lanes + lane] += grad[at + lane];
    }
  }
}

template <bool kMax>
void PoolBackward(const KernelCall& call) {
  VisitFloatType(call.in[0].dtype, [&]<class T>(T) {
    const Pooling pooling(call, call.out[0]);
    const Staged grad = pooling.In(call.in[0], kDTypeOf<T>);
    const Staged indices = kMax ? pooling.In(call.in[1], DType::kInt32) : Staged();
    const Staged out = pooling.Out(call.out[0], kDTypeOf<T>);
    pooling.ForEachPlane([&](int64_t large, int64_t small) {
      T* const totals = out.as<T>() + large;
      std::fill_n(totals, pooling.large_size(), 0);
      if constexpr (kMax) {
        AddAtIndices(totals, grad.as<T>() + small, indices.as<int32_t>() + small, pooling);
      } else {
        ActivePoolLoops().Of<T>().average_backward(totals, grad.as<T>() + small, pooling.plane());
      }
    });
    out.Commit();
  });
}

const CpuKernel kMaxPool("max_pool2d", MaxPool, PackedUse::kPropagates);
const CpuKernel kAvgPool("avg_pool2d", AvgPool, PackedUse::kPropagates);
// A global pool's gradient is never packed, but most likely flows back to a convolution.
const CpuKernel kMaxPoolBackward("max_pool2d_backward", PoolBackward<true>, PackedUse::kProduces);
const CpuKernel kAvgPoolBackward("avg_pool2d_backward", PoolBackward<false>, PackedUse::kProduces);

}  // namespace
}  // namespace oneflow::cpu
