#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/teams.cuh"
#include "oneflow/dispatch/op_attrs.h"

// Each direction is one kernel with two phases: gather two sums for each channel, then apply them.
// If one block holds whole channels, one launch does both. Otherwise the first launch leaves the
// sums of each part, and every block of the second adds up those of its own channels.
namespace oneflow::cuda {
namespace {

// How many items of each operand a thread has in flight.
constexpr int kBatch = 4;
// Every block that applies the sums reads all the parts.
constexpr int kMostParts = 128;
// With channels innermost, a block takes this many items of a pixel: a cache line of float32.
constexpr int64_t kItemsAcross = 8;

using Sums = TwoSums<double>;

// A team takes a column: one channel, or with channels innermost the channels of one item.
struct Columns {
  __device__ int64_t Item(int64_t column, int64_t position) const {
    if (across) return position * count + column;
    const int64_t pixel = pixels.Split(position);
    return (position * count + column) * pixels.value + pixel;
  }
  template <int kWidth>
  __device__ int64_t Channel(int64_t column, int lane) const {
    return across ? column * kWidth + lane : column;
  }

  // Whether this thread is the one that writes what a channel has one of.
  __device__ bool Leads(const Teams& teams, int lane) const {
    return blockIdx.y == 0 && teams.member() == 0 && (across || lane == 0);
  }

  // Turns each thread's sums into its channels' totals. Returns false if a later launch has to.
  template <int kWidth>
  __device__ bool Total(Sums (&sums)[kWidth], int64_t column, const Teams& teams) const {
    const bool exists = column < count;
    if (!gathers) {
      for (int64_t part = teams.member(); part < gridDim.y && exists; part += teams.members()) {
#pragma unroll
        for (int k = 0; k < kWidth; ++k) {
          if (across || k == 0)
            sums[k] = sums[k] + partials[part * channels + Channel<kWidth>(column, k)];
        }
      }
    }
#pragma unroll
    for (int k = 1; k < kWidth; ++k) {
      if (!across) sums[0] = sums[0] + sums[k];
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      sums[k] = across || k == 0 ? teams.Sum(sums[k]) : sums[0];
      if (!applies && exists && teams.member() == 0 && (across || k == 0))
        partials[blockIdx.y * channels + Channel<kWidth>(column, k)] = sums[k];
    }
    return applies;
  }

  int64_t count;
  int64_t length;
  int64_t channels;
  WideDivisor pixels;  // In items.
  double share;        // One over the number of values in a channel.
  bool across;
  bool gathers;
  bool applies;
  Sums* partials;  // [part][channel], and then a row of origins.
};

// A thread's next items of one operand. Those past the end, or of an absent operand, are zeros.
template <class T, int kWidth>
class Batch {
 public:
  __device__ Batch(const Array& array, const int64_t (&items)[kBatch]) : array_(array) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (array && items[i] >= 0) raw_[i] = array.Fetch<T, kWidth>(items[i]);
    }
  }
  __device__ Pack<T, kWidth> operator[](int i) const { return array_.Decode(raw_[i]); }

 private:
  const Array& array_;
  Array::Raw<T, kWidth> raw_[kBatch] = {};
};

// Calls `visit` with each batch of this thread's items in a column, where -1 is past the end.
template <class Visitor>
__device__ __forceinline__ void ForEachBatch(const Columns& columns, int64_t column,
                                             const Teams& teams, const Visitor& visit) {
  const int64_t step = teams.PositionStep();
  for (int64_t first = teams.FirstPosition(); first < columns.length; first += kBatch * step) {
    int64_t items[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      items[i] = first + i * step < columns.length ? columns.Item(column, first + i * step) : -1;
    visit(items);
  }
}

struct Forward {
  Array y, mean, inv_std;
  Array x, addend, weight, bias, running_mean, running_var;
  double momentum;
  double eps;
  double unbias;  // n / (n - 1)
  bool training;
  bool relu;
};

// The sums of x - origin and of its square. A thread gathers them in T about the mean of its first
// batch, where they do not cancel, and moves them to the origin in double.
template <class T, int kWidth>
__device__ void GatherMoments(Sums (&sums)[kWidth], const Pack<T, kWidth>& origin, const Array& x,
                              const Columns& columns, int64_t column, const Teams& teams) {
  T centre[kWidth] = {};
  TwoSums<T> near[kWidth] = {};
  int64_t count = 0;
  ForEachBatch(columns, column, teams, [&](const int64_t(&items)[kBatch]) {
    const Batch<T, kWidth> batch(x, items);
    Pack<T, kWidth> values[kBatch];
    int present = 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      values[i] = batch[i];
      present += items[i] >= 0 ? 1 : 0;
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if (count == 0) {
#pragma unroll
        for (const Pack<T, kWidth>& item : values) centre[k] += item.at[k];
        centre[k] /= static_cast<T>(present);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const T distance = i < present ? values[i].at[k] - centre[k] : 0;
        near[k] = near[k] + TwoSums<T>{distance, distance * distance};
      }
    }
    count += present;
  });
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    const double gap = static_cast<double>(centre[k]) - origin.at[k];
    const double first = near[k].first + static_cast<double>(count) * gap;
    sums[k] = {first, near[k].second + gap * (near[k].first + first)};
  }
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, 2)
    Normalize(const __grid_constant__ Forward job, Columns columns, Teams teams) {
  for (int64_t first = teams.FirstRow(); first < columns.count; first += teams.RowStep()) {
    const int64_t column = first + teams.team();
    const bool exists = column < columns.count;
    Sums sums[kWidth] = {};
    // Each channel's first value. It is handed on with the sums, since y may overwrite x.
    Pack<T, kWidth> origin{};
    if (job.training) {
      if (exists && columns.gathers) origin = job.x.Get<T, kWidth>(columns.Item(column, 0));
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        const int64_t at = gridDim.y * columns.channels + columns.Channel<kWidth>(column, k);
        if (!columns.across) origin.at[k] = origin.at[0];
        if (exists && !columns.gathers) origin.at[k] = static_cast<T>(columns.partials[at].first);
        if (exists && !columns.applies && columns.Leads(teams, k))
          columns.partials[at].first = origin.at[k];
      }
      if (exists && columns.gathers) GatherMoments(sums, origin, job.x, columns, column, teams);
      if (!columns.Total(sums, column, teams)) continue;
    }
    if (!exists) continue;

    T centre[kWidth];
    T scale[kWidth];
    T shift[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      const int64_t channel = columns.Channel<kWidth>(column, k);
      const double offset = sums[k].first * columns.share;
      double mean = origin.at[k] + offset;
      double variance = sums[k].second * columns.share - offset * offset;
      if (variance < 0) variance = 0;
      if (!job.training) {
        mean = job.running_mean.Element<T>(channel);
        variance = job.running_var.Element<T>(channel);
      }
      const T inv_std = 1 / sqrt(static_cast<T>(variance + job.eps));
      centre[k] = static_cast<T>(mean);
      scale[k] = job.weight ? inv_std * job.weight.Element<T>(channel) : inv_std;
      shift[k] = job.bias ? job.bias.Element<T>(channel) : 0;
      if (!columns.Leads(teams, k)) continue;
      reinterpret_cast<T*>(job.mean.data)[channel] = centre[k];
      reinterpret_cast<T*>(job.inv_std.data)[channel] = inv_std;
      if (!job.training || !job.running_mean) continue;
      const auto blend = [&](const Array& running, double now) {
        running.SetElement(
            channel,
            static_cast<T>(running.Element<T>(channel) * (1 - job.momentum) + now * job.momentum));
      };
      blend(job.running_mean, mean);
      blend(job.running_var, variance * job.unbias);
    }
    ForEachBatch(columns, column, teams, [&](const int64_t(&items)[kBatch]) {
      const Batch<T, kWidth> xs(job.x, items);
      const Batch<T, kWidth> addends(job.addend, items);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (items[i] < 0) break;
        Pack<T, kWidth> item = xs[i];
        const Pack<T, kWidth> addend = job.addend ? addends[i] : item;
#pragma unroll
        for (int k = 0; k < kWidth; ++k) {
          T value = (item.at[k] - centre[k]) * scale[k] + shift[k];
          if (job.addend) value += addend.at[k];
          item.at[k] = job.relu && value < 0 ? 0 : value;
        }
        job.y.Set(items[i], item);
      }
    });
  }
}

struct Backward {
  Array x_grad, weight_grad, bias_grad;
  Array grad, x, rectified, weight, mean, inv_std;
  bool training;
};

// Calls `visit(item, gradient, x)`, with the gradient taken back through the ReLU if there is one.
template <class T, int kWidth, class Visitor>
__device__ __forceinline__ void ForEachGradient(const Backward& job, const Columns& columns,
                                                int64_t column, const Teams& teams,
                                                const Visitor& visit) {
  ForEachBatch(columns, column, teams, [&](const int64_t(&items)[kBatch]) {
    const Batch<T, kWidth> grads(job.grad, items);
    const Batch<T, kWidth> xs(job.x, items);
    const Batch<T, kWidth> ys(job.rectified, items);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (items[i] < 0) break;
      Pack<T, kWidth> g = grads[i];
      if (job.rectified) {
        const Pack<T, kWidth> y = ys[i];
#pragma unroll
        for (int k = 0; k < kWidth; ++k) g.at[k] = y.at[k] <= 0 ? 0 : g.at[k];
      }
      visit(items[i], g, xs[i]);
    }
  });
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, 2)
    Differentiate(const __grid_constant__ Backward job, Columns columns, Teams teams) {
  using Item = Pack<T, kWidth>;
  for (int64_t first = teams.FirstRow(); first < columns.count; first += teams.RowStep()) {
    const int64_t column = first + teams.team();
    const bool exists = column < columns.count;
    T mean[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k)
      mean[k] = exists ? job.mean.Element<T>(columns.Channel<kWidth>(column, k)) : 0;
    TwoSums<T> own[kWidth] = {};
    if (exists && columns.gathers) {
      ForEachGradient<T, kWidth>(job, columns, column, teams, [&](int64_t, Item g, Item x) {
#pragma unroll
        for (int k = 0; k < kWidth; ++k)
          own[k] = own[k] + TwoSums<T>{g.at[k], g.at[k] * (x.at[k] - mean[k])};
      });
    }
    Sums sums[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) sums[k] = {own[k].first, own[k].second};
    if (!columns.Total(sums, column, teams) || !exists) continue;

    T g_scale[kWidth];
    T x_scale[kWidth];
    T shift[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      const int64_t channel = columns.Channel<kWidth>(column, k);
      const T inv_std = job.inv_std.Element<T>(channel);
      const double weight_grad = sums[k].second * inv_std;
      g_scale[k] = job.weight ? inv_std * job.weight.Element<T>(channel) : inv_std;
      x_scale[k] = static_cast<T>(-weight_grad * columns.share * inv_std * g_scale[k]);
      shift[k] = static_cast<T>(-sums[k].first * columns.share * g_scale[k]);
      if (!columns.Leads(teams, k)) continue;
      reinterpret_cast<T*>(job.weight_grad.data)[channel] = static_cast<T>(weight_grad);
      reinterpret_cast<T*>(job.bias_grad.data)[channel] = static_cast<T>(sums[k].first);
    }
    ForEachGradient<T, kWidth>(job, columns, column, teams, [&](int64_t item, Item g, Item x) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        g.at[k] *= g_scale[k];
        if (job.training) g.at[k] += (x.at[k] - mean[k]) * x_scale[k] + shift[k];
      }
      job.x_grad.Set(item, g);
    });
  }
}

// The images of one call, all in the layout of its first output.
class Images {
 public:
  explicit Images(const KernelCall& call)
      : call_(call), shape_(call.out[0].shape), layout_(Layout::DimLast(shape_, 1)) {
    across_ = SameLayout(shape_, call.out[0].strides, layout_.strides) && shape_[1] > 1;
    if (!across_) layout_ = Layout::RowMajor(shape_);
    pixels_ = Product({shape_.begin() + 2, shape_.end()});
  }

  Staged In(size_t index) const {
    if (index >= call_.in.size()) return {};
    return Staged::Input(call_.stream, call_.in[index], call_.in[index].dtype, layout_);
  }
  Staged Out() const {
    return Staged::Output(call_.stream, call_.out[0], call_.out[0].dtype, layout_);
  }
  int64_t run() const { return across_ ? shape_[1] : pixels_; }
  double values_per_channel() const { return static_cast<double>(shape_[0] * pixels_); }

  template <class Job>
  void Run(void (*kernel)(Job, Columns, Teams), const Job& job, int width, bool gathers) const {
    Stream& stream = call_.stream;
    const int64_t pixels = across_ ? pixels_ : pixels_ / width;
    Columns columns{.count = across_ ? shape_[1] / width : shape_[1],
                    .length = shape_[0] * pixels,
                    .channels = shape_[1],
                    .pixels = WideDivisor(pixels),
                    .share = 1 / values_per_channel(),
                    .across = across_,
                    .gathers = gathers,
                    .applies = true,
                    .partials = nullptr};
    // Narrow blocks make many of them without many parts.
    const bool narrow = across_ && columns.length >= kBlockThreads / kItemsAcross;
    const Teams teams(
        narrow ? std::min(columns.count, kItemsAcross * kQuad / width) : columns.count,
        columns.length, !across_);
    const int parts = teams.Parts(stream, columns.count, columns.length, kMostParts);
    const Grid grid = teams.GridFor<Sums>(stream, columns.count, parts);
    Staged partials;
    if (gathers && parts > 1) {
      partials = Staged::Scratch(stream, {parts + 1, columns.channels, 2}, DType::kFloat64);
      columns.partials = partials.as<Sums>();
      Columns gathering = columns;
      gathering.applies = columns.gathers = false;
      Launch(stream, grid, kernel, job, gathering, teams);
    }
    Launch(stream, grid, kernel, job, columns, teams);
  }

 private:
  const KernelCall& call_;
  const Dims& shape_;
  Layout layout_;
  bool across_;
  int64_t pixels_;
};

// Fills the per-channel outputs for a batch without values. Returns whether it is one.
bool HandleEmptyBatch(const KernelCall& call) {
  if (call.out[0].numel() > 0) return false;
  Fill(call.stream, call.out[1], 0);
  Fill(call.stream, call.out[2], 0);
  return true;
}

// Inputs `first` to 4, which have a value for each channel.
std::array<Staged, kFusedNormInput> StagePerChannel(const KernelCall& call, size_t first) {
  std::array<Staged, kFusedNormInput> staged;
  for (size_t i = first; i < staged.size(); ++i) staged[i] = DenseInput(call.stream, call.in[i]);
  return staged;
}

void BatchNorm(const KernelCall& call) {
  if (HandleEmptyBatch(call)) return;
  const auto attrs = call.attrs.As<BatchNormAttrs>();
  const Images images(call);
  const Staged x = images.In(0);
  const Staged addend = images.In(kFusedNormInput);
  const Staged y = images.Out();
  const auto in = StagePerChannel(call, 1);
  const Forward job{
      .y = y,
      .mean = call.out[1],
      .inv_std = call.out[2],
      .x = x,
      .addend = addend,
      .weight = in[1],
      .bias = in[2],
      .running_mean = in[3],
      .running_var = in[4],
      .momentum = attrs.momentum,
      .eps = attrs.eps,
      .unbias = images.values_per_channel() / (images.values_per_channel() - 1),
      .training = attrs.training,
      .relu = call.in.size() > kFusedNormInput && call.attrs.As<FusedNormAttrs>().relu};
  VisitFloatItems(y.arg().dtype, images.run(), {x, addend, y},
                  [&]<class T, int kWidth>(Pack<T, kWidth>) {
                    images.Run(Normalize<T, kWidth>, job, kWidth, job.training);
                  });
  y.Commit();
  if (job.training) {
    in[3].Commit();
    in[4].Commit();
  }
}

void BatchNormBackward(const KernelCall& call) {
  if (HandleEmptyBatch(call)) return;
  const Images images(call);
  const Staged grad = images.In(0);
  const Staged x = images.In(1);
  const Staged rectified = images.In(kFusedNormInput);
  const Staged x_grad = images.Out();
  const auto in = StagePerChannel(call, 2);
  const Backward job{.x_grad = x_grad,
                     .weight_grad = call.out[1],
                     .bias_grad = call.out[2],
                     .grad = grad,
                     .x = x,
                     .rectified = rectified,
                     .weight = in[2],
                     .mean = in[3],
                     .inv_std = in[4],
                     .training = call.attrs.As<BatchNormAttrs>().training};
  VisitFloatItems(x_grad.arg().dtype, images.run(), {grad, x, rectified, x_grad},
                  [&]<class T, int kWidth>(Pack<T, kWidth>) {
                    images.Run(Differentiate<T, kWidth>, job, kWidth, /*gathers=*/true);
                  });
  x_grad.Commit();
}

bool FusionIsOn(const KernelCall&) { return Settings().fuse_norm_add_relu; }

// The result may overwrite any image: the thread that writes an element is the last to read it.
const CudaKernel kBatchNorm("batch_norm", {.run = BatchNorm,
                                           .packed = PackedUse::kPropagates,
                                           .overwrites = 0b1});
const CudaKernel kBatchNormBackward("batch_norm_backward", {.run = BatchNormBackward,
                                                            .packed = PackedUse::kPropagates,
                                                            .overwrites = 0b11});
const CudaKernel kFused("batch_norm_fused", {.run = BatchNorm,
                                             .packed = PackedUse::kPropagates,
                                             .overwrites = 0b100001,
                                             .accepts = FusionIsOn});
const CudaKernel kFusedBackward("batch_norm_fused_backward", {.run = BatchNormBackward,
                                                              .packed = PackedUse::kPropagates,
                                                              .overwrites = 0b100011,
                                                              .accepts = FusionIsOn});

}  // namespace
}  // namespace oneflow::cuda
