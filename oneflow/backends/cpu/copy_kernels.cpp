#include <algorithm>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

void CopyLastInput(const KernelCall& call) {
  if (call.in.back().data != call.out[0].data) Copy(call.out[0], call.in.back());
}

void FillOutput(const KernelCall& call) {
  Fill(call.out[0], call.attrs.As<NewTensorAttrs>().value);
}

void Arange(const KernelCall& call) {
  const auto attrs = call.attrs.As<ArangeAttrs>();
  const auto fill = [&]<class T>(T start, T step) {
    const CastLoop cast = ActiveCastLoops().Between(kDTypeOf<T>, attrs.dtype);
    const int64_t size = SizeOf(attrs.dtype);
    ParallelFor(attrs.length, kGrainElements, [&](int64_t begin, int64_t end) {
      TileBuffer values;
      for (; begin < end; begin += kTileElements) {
        const int64_t count = std::min(end - begin, kTileElements);
        for (int64_t i = 0; i < count; ++i) {
          reinterpret_cast<T*>(values.bytes)[i] = start + step * static_cast<T>(begin + i);
        }
        cast({call.out[0].data + begin * size, 0, size}, values.AsTile(kDTypeOf<T>, count), 1,
             count);
      }
    });
  };
  if (attrs.start.is_floating() || attrs.step.is_floating()) {
    fill(attrs.start.To<double>(), attrs.step.To<double>());
  } else {
    fill(attrs.start.To<int64_t>(), attrs.step.To<int64_t>());
  }
}

void Cat(const KernelCall& call) {
  const int64_t dim = call.attrs.As<AlongAttrs>().dim;
  const TensorArg& result = call.out[0];
  const bool splits_blocks =
      result.block > 0 && dim == 1 && std::ranges::any_of(call.in, [&](const TensorArg& in) {
        return in.numel() > 0 && in.shape[1] % result.block != 0;
      });
  const Staged out = Staged::Output(call.stream, result, result.dtype,
                                    {result.strides, splits_blocks ? 0 : result.block});
  int64_t start = 0;
  for (const TensorArg& in : call.in) {
    if (in.numel() == 0) continue;
    Copy(Narrow(out.arg(), dim, start, in.shape[dim]), in);
    start += in.shape[dim];
  }
  out.Commit();
}

const CpuKernel kEmpty("empty", [](const KernelCall&) {});
const CpuKernel kFull("full", FillOutput);
const CpuKernel kFill("fill", FillOutput, PackedUse::kReads);
const CpuKernel kCopy("copy", CopyLastInput, PackedUse::kPropagates);
const CpuKernel kAssign("assign", CopyLastInput, PackedUse::kReads);
const CpuKernel kArange("arange", Arange);
const CpuKernel kCat("cat", Cat, PackedUse::kPropagates);

}  // namespace
}  // namespace oneflow::cpu
