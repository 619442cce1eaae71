#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/pool.api.h"
#include "oneflow/ops/pool3d.api.h"
#include "oneflow/ops/volume_arguments.h"

// A volume is pooled within each slice, and then across the slices.
namespace oneflow::ops {
namespace {

class Stages {
 public:
  explicit Stages(const Tensor& input) : input_(input), batch_(AsVolumes(input)) {
    Require(batch_.size(1) > 0 && batch_.size(2) > 0,
            "only the batch dimension can be empty, but got the shape ", input.shape());
  }

  // [N, C * D, H, W].
  Tensor Slices() const { return Flatten(batch_, 1, 2); }
  // The same, widened so that the first stage's result is not rounded.
  Tensor WideSlices() const {
    return IsHalf(batch_.dtype()) ? Cast(Slices(), DType::kFloat32) : Slices();
  }
  // Pooled slices as [N, C, D, H * W].
  Tensor Columns(const Tensor& slices) const {
    return Reshape(
        slices, {batch_.size(0), batch_.size(1), batch_.size(2), slices.size(2) * slices.size(3)});
  }
  Tensor Result(const Tensor& slices, const Tensor& columns) const {
    return VolumesLike(input_, Unflatten(columns, 3, {slices.size(2), slices.size(3)}));
  }

  using Pool = FunctionRef<std::tuple<Tensor, Tensor>(const Tensor&)>;
  std::tuple<Tensor, Tensor> MaxWithIndices(Pool within, Pool across) const {
    const auto [slices, pixels] = within(Slices());
    const Tensor columns = Columns(slices);
    const auto [values, places] = across(columns);
    const Tensor depths = FloorDivide(places, columns.size(3));
    const Tensor indices =
        Add(Gather(Columns(pixels), 2, depths), depths, batch_.size(3) * batch_.size(4));
    return {Result(slices, values), Result(slices, indices)};
  }

 private:
  Tensor input_;
  Tensor batch_;
};

struct Box {
  Box(const Dims& kernel_size, const std::optional<Dims>& given_stride, const Dims& padding,
      const Dims& dilation)
      : kernel(ToTriple(kernel_size, "kernel_size", 1)),
        stride(given_stride && !given_stride->empty() ? ToTriple(*given_stride, "stride", 1)
                                                      : kernel),
        pad(ToTriple(padding, "padding", 0)),
        spacing(ToTriple(dilation, "dilation", 1)) {}

  template <class Pool>
  auto MaxWithin(Pool pool, const Tensor& slices, bool ceil_mode) const {
    return pool(slices, kernel.plane, stride.plane, pad.plane, spacing.plane, ceil_mode);
  }
  template <class Pool>
  auto MaxAcross(Pool pool, const Tensor& columns, bool ceil_mode) const {
    return pool(columns, Dims{kernel.depth, 1}, Dims{stride.depth, 1}, Dims{pad.depth, 0},
                Dims{spacing.depth, 1}, ceil_mode);
  }

  Triple kernel;
  Triple stride;
  Triple pad;
  Triple spacing;
};

}  // namespace

Tensor MaxPool3d(const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
                 const Dims& padding, const Dims& dilation, bool ceil_mode) {
  const Stages stages(input);
  const Box box(kernel_size, stride, padding, dilation);
  const Tensor slices = box.MaxWithin(MaxPool2d, stages.Slices(), ceil_mode);
  return stages.Result(slices, box.MaxAcross(MaxPool2d, stages.Columns(slices), ceil_mode));
}

std::tuple<Tensor, Tensor> MaxPool3dWithIndices(const Tensor& input, const Dims& kernel_size,
                                                const std::optional<Dims>& stride,
                                                const Dims& padding, const Dims& dilation,
                                                bool ceil_mode) {
  const Box box(kernel_size, stride, padding, dilation);
  return Stages(input).MaxWithIndices(
      [&](const Tensor& x) { return box.MaxWithin(MaxPool2dWithIndices, x, ceil_mode); },
      [&](const Tensor& x) { return box.MaxAcross(MaxPool2dWithIndices, x, ceil_mode); });
}

std::tuple<Tensor, Tensor> AdaptiveMaxPool3dWithIndices(const Tensor& input,
                                                        const Dims& output_size) {
  const Triple size = ToTriple(output_size, "output_size", 1);
  return Stages(input).MaxWithIndices(
      [&](const Tensor& x) { return AdaptiveMaxPool2dWithIndices(x, size.plane); },
      [&](const Tensor& x) { return AdaptiveMaxPool2dWithIndices(x, {size.depth, x.size(3)}); });
}

Tensor AvgPool3d(const Tensor& input, const Dims& kernel_size, const std::optional<Dims>& stride,
                 const Dims& padding, bool ceil_mode, bool count_include_pad,
                 std::optional<int64_t> divisor_override) {
  const Stages stages(input);
  const Box box(kernel_size, stride, padding, {1});
  const Tensor slices =
      AvgPool2d(stages.WideSlices(), box.kernel.plane, box.stride.plane, box.pad.plane, ceil_mode,
                count_include_pad, divisor_override ? std::optional<int64_t>(1) : std::nullopt);
  const Tensor columns =
      AvgPool2d(stages.Columns(slices), {box.kernel.depth, 1}, Dims{box.stride.depth, 1},
                {box.pad.depth, 0}, ceil_mode, count_include_pad, divisor_override);
  return stages.Result(slices, Cast(columns, input.dtype()));
}

Tensor AdaptiveAvgPool3d(const Tensor& input, const Dims& output_size) {
  const Stages stages(input);
  const Triple size = ToTriple(output_size, "output_size", 1);
  const Tensor slices = AdaptiveAvgPool2d(stages.WideSlices(), size.plane);
  const Tensor columns = stages.Columns(slices);
  return stages.Result(
      slices, Cast(AdaptiveAvgPool2d(columns, {size.depth, columns.size(3)}), input.dtype()));
}

}  // namespace oneflow::ops
