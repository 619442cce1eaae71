#include <cmath>

#include "oneflow/backends/cpu/channel_groups.h"
#include "oneflow/backends/cpu/relu.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

template <class T>
double Scale(T inv_std, const T* weight, int64_t channel) {
  return weight ? double{inv_std} * weight[channel] : inv_std;
}

// What is done to each piece of the output, if anything.
template <class T>
auto Epilogue(const KernelCall& call) -> void (*)(T*, int64_t) {
  if (call.in.size() <= kFusedNormInput || !call.attrs.As<FusedNormAttrs>().relu) return nullptr;
  return [](T* values, int64_t count) { RunRelu<T, 0>(values, values, values, count); };
}

template <class T>
Staged StageFusedInput(const KernelCall& call, const Layout& layout) {
  return call.in.size() > kFusedNormInput
             ? Staged::Input(call.stream, call.in[kFusedNormInput], kDTypeOf<T>, layout)
             : Staged();
}

// Fills the per-channel outputs for a batch without values. Returns whether it is one.
bool HandleEmptyBatch(const KernelCall& call) {
  if (call.out[0].numel() > 0) return false;
  Fill(call.out[1], 0);
  Fill(call.out[2], 0);
  return true;
}

template <class T>
void BatchNormOf(const KernelCall& call) {
  using Sums = typename ChannelGroups<T>::Sums;
  constexpr DType kDType = kDTypeOf<T>;
  const auto attrs = call.attrs.As<BatchNormAttrs>();
  const Dims& shape = call.out[0].shape;
  const Planes planes = Planes::Of(call.out[0]);
  const Staged x = Staged::Input(call.stream, call.in[0], kDType, planes.LayoutFor(shape));
  const Staged y = Staged::Output(call.stream, call.out[0], kDType, planes.LayoutFor(shape));
  const Staged addend = StageFusedInput<T>(call, planes.LayoutFor(shape));
  std::array<Staged, 4> per_channel;
  for (size_t i = 0; i < per_channel.size(); ++i)
    per_channel[i] = Staged::Input(call.stream, call.in[1 + i], kDType);
  const T* const weight = per_channel[0].as<T>();
  const T* const bias = per_channel[1].as<T>();
  T* const running_mean = per_channel[2].as<T>();
  T* const running_var = per_channel[3].as<T>();

  const ChannelGroups<T> groups(shape, planes);
  const double count = groups.values_per_channel();
  groups.ForEachGroup([&](int64_t group) {
    const int64_t width = groups.width();
    Sums mean(width);
    std::pair<Sums, Sums> moments;
    if (attrs.training) {
      mean = groups.RoughMean(group, x.as<T>());
      const auto centre = groups.Spread(mean);
      moments = groups.Moments(group, x.as<T>(), centre, x.as<T>(), centre);
    }
    Sums scale(width);
    Sums shift(width);
    for (int64_t i = 0, channel = group * width; i < width; ++i, ++channel) {
      double variance = 0;
      if (attrs.training) {
        const double offset = moments.first[i] / count;
        mean[i] += offset;
        variance = std::max(moments.second[i] / count - offset * offset, 0.0);
        if (running_mean) {
          const auto blend = [&](T& running, double now) {
            running = static_cast<T>(running * (1 - attrs.momentum) + now * attrs.momentum);
          };
          blend(running_mean[channel], mean[i]);
          blend(running_var[channel], variance * count / (count - 1));
        }
      } else {
        mean[i] = running_mean[channel];
        variance = running_var[channel];
      }
      const double inv_std = 1 / std::sqrt(variance + attrs.eps);
      call.out[1].as<T>()[channel] = static_cast<T>(mean[i]);
      call.out[2].as<T>()[channel] = static_cast<T>(inv_std);
      scale[i] = Scale(static_cast<T>(inv_std), weight, channel);
      shift[i] = bias ? bias[channel] : 0;
    }
    groups.Affine(group, y.as<T>(), x.as<T>(), groups.Spread(mean), groups.Spread(scale),
                  groups.Spread(shift), addend.as<T>(), groups.Spread(Sums(width, 1.0)),
                  Epilogue<T>(call));
  });
  y.Commit();
  if (attrs.training) {
    per_channel[2].Commit();
    per_channel[3].Commit();
  }
}

template <class T>
void BatchNormBackwardOf(const KernelCall& call) {
  using Sums = typename ChannelGroups<T>::Sums;
  constexpr DType kDType = kDTypeOf<T>;
  const bool training = call.attrs.As<BatchNormAttrs>().training;
  const Dims& shape = call.out[0].shape;
  const Planes planes = Planes::Of(call.out[0]);
  const Layout layout = planes.LayoutFor(shape);
  const Staged g = Staged::Input(call.stream, call.in[0], kDType, layout);
  const Staged x = Staged::Input(call.stream, call.in[1], kDType, layout);
  const Staged weight = Staged::Input(call.stream, call.in[2], kDType);
  const Staged means = Staged::Input(call.stream, call.in[3], kDType);
  const Staged inv_stds = Staged::Input(call.stream, call.in[4], kDType);
  const Staged dx = Staged::Output(call.stream, call.out[0], kDType, layout);
  const Staged rectified = StageFusedInput<T>(call, layout);
  // The ReLU's gradient waits in the place of the result.
  const T* const grad = rectified.arg().present ? dx.as<T>() : g.as<T>();

  const ChannelGroups<T> groups(shape, planes);
  const double count = groups.values_per_channel();
  groups.ForEachGroup([&](int64_t group) {
    const int64_t width = groups.width();
    if (rectified.arg().present) {
      groups.ForEachPiece(group, [&](int64_t at, int64_t length) {
        RunRelu<T, 1>(dx.as<T>() + at, rectified.as<T>() + at, g.as<T>() + at, length);
      });
    }
    const T* const first_mean = means.as<T>() + group * width;
    const auto mean = groups.Spread(Sums(first_mean, first_mean + width));
    const auto [g_sum, gx_sum] =
        groups.Moments(group, grad, groups.Spread(Sums(width, 0.0)), x.as<T>(), mean);
    Sums g_scale(width);
    Sums x_scale(width);
    Sums shift(width);
    for (int64_t i = 0, channel = group * width; i < width; ++i, ++channel) {
      const double inv_std = inv_stds.as<T>()[channel];
      call.out[1].as<T>()[channel] = static_cast<T>(gx_sum[i] * inv_std);
      call.out[2].as<T>()[channel] = static_cast<T>(g_sum[i]);
      g_scale[i] = weight.arg().present ? inv_std * weight.as<T>()[channel] : inv_std;
      x_scale[i] = -g_scale[i] * inv_std * inv_std * gx_sum[i] / count;
      shift[i] = -g_scale[i] * g_sum[i] / count;
    }
    if (training) {
      groups.Affine(group, dx.as<T>(), x.as<T>(), mean, groups.Spread(x_scale),
                    groups.Spread(shift), grad, groups.Spread(g_scale));
    } else {
      const auto zero = groups.Spread(Sums(width, 0.0));
      groups.Affine(group, dx.as<T>(), grad, zero, groups.Spread(g_scale), zero);
    }
  });
  dx.Commit();
}

void BatchNormAgain(const KernelCall& call) {
  using Sums = ChannelGroups<float>::Sums;
  const Dims& shape = call.out[0].shape;
  const Planes planes = Planes::Of(call.out[0]);
  const Staged x = Staged::Input(call.stream, call.in[0], DType::kFloat32, planes.LayoutFor(shape));
  const Staged y =
      Staged::Output(call.stream, call.out[0], DType::kFloat32, planes.LayoutFor(shape));
  const Staged weight = Staged::Input(call.stream, call.in[1], DType::kFloat32);
  const Staged bias = Staged::Input(call.stream, call.in[2], DType::kFloat32);
  const ChannelGroups<float> groups(shape, planes);
  groups.ForEachGroup([&](int64_t group) {
    Sums mean;
    Sums scale;
    Sums shift;
    for (int64_t channel = group * groups.width(); channel < (group + 1) * groups.width();
         ++channel) {
      mean.push_back(call.in[3].as<float>()[channel]);
      scale.push_back(Scale(call.in[4].as<float>()[channel], weight.as<float>(), channel));
      shift.push_back(bias.arg().present ? bias.as<float>()[channel] : 0);
    }
    groups.Affine(group, y.as<float>(), x.as<float>(), groups.Spread(mean), groups.Spread(scale),
                  groups.Spread(shift), nullptr, {}, Epilogue<float>(call));
  });
  y.Commit();
}

void BatchNorm(const KernelCall& call) {
  if (HandleEmptyBatch(call)) return;
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) { BatchNormOf<T>(call); });
}

void BatchNormBackward(const KernelCall& call) {
  if (HandleEmptyBatch(call)) return;
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) { BatchNormBackwardOf<T>(call); });
}

const CpuKernel kBatchNorm("batch_norm",
                           {.run = BatchNorm, .packed = PackedUse::kPropagates, .overwrites = 0b1});
const CpuKernel kBatchNormBackward("batch_norm_backward", {.run = BatchNormBackward,
                                                           .packed = PackedUse::kPropagates,
                                                           .overwrites = 0b11});
const CpuKernel kFused("batch_norm_fused", {.run = BatchNorm,
                                            .packed = PackedUse::kPropagates,
                                            .overwrites = 0b100001});
const CpuKernel kAgain("batch_norm_again", BatchNormAgain, PackedUse::kPropagates);
const CpuKernel kFusedBackward("batch_norm_fused_backward", {.run = BatchNormBackward,
                                                             .packed = PackedUse::kPropagates,
                                                             .overwrites = 0b100001});

}  // namespace
}  // namespace oneflow::cpu
