#include <algorithm>
#include <vector>

#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/conv_loops.h"
#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"

// Convolution with one filter for each channel. A band of rows of one block of channels is copied,
// from whatever layout and dtype it has, into a frame of zeros that stays in cache. So the loops
// know no borders, and channels need not fill their last block.
namespace oneflow::cpu {
namespace {

// The pixels of a band, before its margins.
constexpr int64_t kBandPixels = 1024;

// The results at `first`, `first + step` and so on along one axis, which share their taps.
struct Phase {
  int64_t first;
  std::vector<Tap> taps;
};

// How the results along one axis read the source. For the input's gradient, only every stride-th
// weight meets a given result.
struct Axis {
  Axis(const ConvProblem& problem, int axis) {
    const ConvAttrs& attrs = problem.attrs;
    const bool backward = problem.computed == kConvInput;
    const int64_t stride = attrs.stride[axis];
    step = backward ? stride : 1;
    source_step = backward ? 1 : stride;
    size = problem.tensors[backward ? kConvInput : kConvOutput]->shape[2 + axis];
    for (int64_t first = 0; first < std::min(step, size); ++first) {
      Phase& phase = phases.emplace_back(first);
      for (int64_t weight = 0; weight < problem.tensors[kConvWeight]->shape[2 + axis]; ++weight) {
        const int64_t reach = weight * attrs.dilation[axis] - attrs.padding[axis];
        if (backward && (first - reach) % stride != 0) continue;
        const int64_t offset = backward ? (first - reach) / stride : reach;
        phase.taps.push_back({offset, weight});
        lowest = std::min(lowest, offset);
        highest = std::max(highest, offset);
      }
    }
  }

  // The source positions that `count` results of each phase read.
  int64_t Span(int64_t count) const { return (count - 1) * source_step + highest - lowest + 1; }

  int64_t size, step, source_step;
  int64_t lowest = 0;
  int64_t highest = 0;
  std::vector<Phase> phases;
};

class Depthwise {
 public:
  explicit Depthwise(const ConvProblem& problem)
      : problem_(problem),
        backward_(problem.computed == kConvInput),
        source_(*problem.tensors[backward_ ? kConvOutput : kConvInput]),
        target_(*problem.tensors[backward_ ? kConvInput : kConvOutput]),
        rows_(problem, 0),
        columns_(problem, 1),
        frame_width_(columns_.Span(CeilDiv(columns_.size, columns_.step))),
        band_(std::min(CeilDiv(rows_.size, rows_.step),
                       CeilDiv(kBandPixels, frame_width_ * rows_.source_step))) {
    const Dims& weight = problem.tensors[kConvWeight]->shape;
    for (const Phase& row : rows_.phases) {
      for (const Phase& column : columns_.phases) {
        std::vector<Tap>& taps = taps_.emplace_back();
        for (const Tap& y : row.taps) {
          for (const Tap& x : column.taps) {
            taps.push_back(
                {((y.offset - rows_.lowest) * frame_width_ + x.offset - columns_.lowest) * block_,
                 y.weight * weight[3] + x.weight});
          }
        }
      }
    }
  }

  void Run() const {
    const int64_t blocks = CeilDiv(source_.shape[1], block_);
    const int64_t images = source_.shape[0];
    const int64_t taps = problem_.tensors[kConvWeight]->numel() / source_.shape[1];
    const int64_t grain = GrainFor(rows_.size * columns_.size * block_ * CeilDiv(taps, 4));
    if (problem_.computed != kConvWeight) {
      ParallelFor(blocks * images, grain, [&](int64_t begin, int64_t end) {
        const Room room = NewRoom(taps);
        for (int64_t i = begin; i < end; ++i) {
          if (i == begin || i % images == 0) LoadWeights(room, i / images);
          ComputePlane(room, i % images, i / images);
        }
      });
      return;
    }
    // With few blocks, threads also share the images, and their sums are added afterwards.
    const int64_t parts =
        blocks < 4 * AvailableThreads() ? std::min<int64_t>(images, AvailableThreads()) : 1;
    const Staged sums =
        Staged::Scratch(problem_.stream, {parts, blocks, taps, block_}, DType::kFloat32);
    Fill(sums.arg(), 0);
    ParallelFor(parts * blocks, CeilDiv(grain, images / parts), [&](int64_t begin, int64_t end) {
      const Room room = NewRoom(taps);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t part = i / blocks;
        for (int64_t image = images * part / parts; image < images * (part + 1) / parts; ++image)
          AccumulatePlane(room, sums.as<float>() + i * taps * block_, image, i % blocks);
      }
    });
    const int64_t size = blocks * taps * block_;
    AddPartialSums(sums.as<float>(), sums.as<float>() + size, parts - 1, size);
    for (int64_t block = 0; block < blocks; ++block) {
      const TensorArg filters = Filters(block);
      Copy(filters, Like(filters, sums.as<float>() + block * taps * block_, filters.shape[1]));
    }
  }

 private:
  struct Room {
    Staged frame, band, weights, bias;
  };

  Room NewRoom(int64_t taps) const {
    const auto zeros = [&](int64_t vectors) {
      Staged memory = Staged::Scratch(problem_.stream, {vectors, block_}, DType::kFloat32);
      std::fill_n(memory.as<float>(), vectors * block_, 0.0F);
      return memory;
    };
    return {zeros(rows_.Span(band_) * frame_width_), zeros(band_ * rows_.step * columns_.size),
            zeros(taps), zeros(1)};
  }

  int64_t Lanes(int64_t block) const { return std::min(block_, source_.shape[1] - block * block_); }

  // These have the shape [rows, columns, lanes].
  TensorArg Plane(const TensorArg& arg, int64_t image, int64_t block) const {
    const Dims& strides = arg.strides;
    const int64_t spread = arg.block > 0 ? block_ : 1;
    return {arg.data + (image * strides[0] + block * block_ * strides[1]) * SizeOf(arg.dtype),
            {arg.shape[2], arg.shape[3], Lanes(block)},
            {strides[2] * spread, strides[3] * spread, arg.block > 0 ? 1 : strides[1]},
            arg.dtype};
  }
  TensorArg Filters(int64_t block) const {
    TensorArg weight = *problem_.tensors[kConvWeight];
    weight.strides[1] = weight.strides[0];
    return Plane(weight, 0, block);
  }
  TensorArg Like(const TensorArg& plane, float* data, int64_t width) const {
    return {reinterpret_cast<std::byte*>(data),
            plane.shape,
            {width * block_, block_, 1},
            DType::kFloat32};
  }

  bool LoopsTake(const TensorArg& plane) const {
    return plane.dtype == DType::kFloat32 && plane.shape[2] == block_ && plane.strides[2] == 1;
  }

  void LoadWeights(const Room& room, int64_t block) const {
    const TensorArg filters = Filters(block);
    Copy(Like(filters, room.weights.as<float>(), filters.shape[1]), filters);
    if (!problem_.bias.present) return;
    Copy(Narrow(room.bias.arg(), 1, 0, Lanes(block)),
         Narrow(problem_.bias, 0, block * block_, Lanes(block)));
  }

  // Calls `body(rows of the target, frame)` for each band, with the source in the frame.
  void ForEachBand(const Room& room, int64_t image, int64_t block,
                   FunctionRef<void(int64_t first, int64_t count, const PixelGrid&)> body) const {
    const TensorArg plane = Plane(source_, image, block);
    float* const frame = room.frame.as<float>();
    const int64_t line = frame_width_ * block_;
    const int64_t span = rows_.Span(band_);
    const int64_t width = std::clamp<int64_t>(frame_width_ + columns_.lowest, 0, plane.shape[1]);
    for (int64_t first = 0; first < rows_.size; first += band_ * rows_.step) {
      const int64_t top = first / rows_.step * rows_.source_step + rows_.lowest;
      const int64_t begin = std::clamp<int64_t>(-top, 0, span);
      const int64_t end = std::clamp<int64_t>(plane.shape[0] - top, begin, span);
      std::fill(frame, frame + begin * line, 0.0F);
      std::fill(frame + end * line, frame + span * line, 0.0F);
      if (begin < end) {
        const TensorArg part = Narrow(Narrow(plane, 0, top + begin, end - begin), 1, 0, width);
        Copy(Like(part, frame + begin * line - columns_.lowest * block_, frame_width_), part);
      }
      body(first, std::min(band_ * rows_.step, rows_.size - first),
           {frame, rows_.source_step * line, columns_.source_step * block_});
    }
  }

  void ComputePlane(const Room& room, int64_t image, int64_t block) const {
    ForEachBand(room, image, block, [&](int64_t first, int64_t count, const PixelGrid& frame) {
      const TensorArg part = Narrow(Plane(target_, image, block), 0, first, count);
      const TensorArg out =
          LoopsTake(part) ? part : Like(part, room.band.as<float>(), columns_.size);
      if (problem_.addend) {
        const TensorArg addend = Narrow(Plane(*problem_.addend, image, block), 0, first, count);
        if (addend.data != out.data) Copy(out, addend);
      }
      const std::vector<Tap>* taps = taps_.data();
      for (const Phase& row : rows_.phases) {
        for (const Phase& column : columns_.phases) {
          float* const corner =
              out.as<float>() + row.first * out.strides[0] + column.first * out.strides[1];
          loops_.correlate({corner, out.strides[0] * rows_.step, out.strides[1] * columns_.step},
                           frame, CeilDiv(std::max<int64_t>(count - row.first, 0), rows_.step),
                           CeilDiv(columns_.size - column.first, columns_.step), *taps++,
                           room.weights.as<float>(),
                           {problem_.bias.present ? room.bias.as<float>() : nullptr,
                            problem_.addend ? corner : nullptr, problem_.relu});
        }
      }
      if (out.data != part.data) Copy(part, out);
    });
  }

  void AccumulatePlane(const Room& room, float* sums, int64_t image, int64_t block) const {
    ForEachBand(room, image, block, [&](int64_t first, int64_t count, const PixelGrid& frame) {
      const TensorArg part = Narrow(Plane(target_, image, block), 0, first, count);
      const TensorArg grad =
          LoopsTake(part) ? part : Like(part, room.band.as<float>(), columns_.size);
      if (grad.data != part.data) Copy(grad, part);
      loops_.accumulate(sums, {grad.as<float>(), grad.strides[0], grad.strides[1]}, frame, count,
                        columns_.size, taps_[0]);
    });
  }

  const DepthwiseLoops& loops_ = ActiveDepthwiseLoops();
  const ConvProblem& problem_;
  int64_t block_ = ChannelBlock();
  bool backward_;
  const TensorArg& source_;
  const TensorArg& target_;
  Axis rows_;
  Axis columns_;
  int64_t frame_width_;
  int64_t band_;                        // The rows of each phase in a band.
  std::vector<std::vector<Tap>> taps_;  // For each pair of phases.
};

}  // namespace

bool SuitsDepthwise(const ConvProblem& problem) {
  const ConvAttrs& attrs = problem.attrs;
  const Dims& weight = problem.tensors[kConvWeight]->shape;
  const Dims& input = problem.tensors[kConvInput]->shape;
  // Beyond these, the frame would be mostly zeros, or mostly unread.
  for (int axis = 0; axis < 2; ++axis) {
    if (attrs.padding[axis] > input[2 + axis] + weight[2 + axis] || attrs.stride[axis] > 8)
      return false;
  }
  return ChannelBlock() > 0 && attrs.groups > 1 && weight[0] == attrs.groups && weight[1] == 1 &&
         !problem.packed_weight;
}

void ConvolveDepthwise(const ConvProblem& problem) { Depthwise(problem).Run(); }

}  // namespace oneflow::cpu
