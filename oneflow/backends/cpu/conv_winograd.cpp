#include <algorithm>

#include "oneflow/backends/cpu/blocked_images.h"
#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/base/settings.h"

// See Note [Winograd]. A thread takes a range of tiles and a range of panels of output channels,
// and shares nothing with the others. It transforms filters as it needs them, since transformed
// ones are four times as large and would not stay in its cache.
namespace oneflow::cpu {
namespace {

// The input channels in one product.
constexpr int64_t kDepth = 64;
// The tiles in one product: many to repay transforming the filters, few if those are kept.
constexpr int64_t kMostTiles = 66;
constexpr int64_t kFewTiles = 24;
// Transformed filters of up to this many floats are kept from one batch of tiles to the next.
constexpr int64_t kMostKept = 1 << 20;
constexpr int64_t kLeastChannels = 32;
// The cost of transforming a vector of patches or filters, in multiplications of vectors.
constexpr double kTransformCost = 200;

// The convolution as the loops see it: for the input's gradient, the roles are swapped.
struct Geometry {
  explicit Geometry(const ConvProblem& problem)
      : backward(problem.computed == kConvInput),
        source(backward ? kConvOutput : kConvInput),
        target(backward ? kConvInput : kConvOutput) {
    const Dims& shape = problem.tensors[target]->shape;
    inputs = problem.tensors[source]->shape[1];
    outputs = shape[1];
    down = CeilDiv(shape[2], kWinogradTile);
    across = CeilDiv(shape[3], kWinogradTile);
    tiles = shape[0] * down * across;
    const Pair& given = problem.attrs.padding;
    padding = backward ? Pair{2 - given[0], 2 - given[1]} : given;
  }

  // Of one thread's share, for each input channel and each vector of output channels.
  static double Cost(int64_t tiles, int64_t inputs, int64_t outputs) {
    const auto count = static_cast<double>(tiles);
    return count * kWinogradPoints +
           kTransformCost *
               (static_cast<double>(CeilDiv(tiles, kMostTiles)) +
                count / static_cast<double>(inputs) + count / static_cast<double>(outputs));
  }

  bool backward;
  ConvRole source, target;
  int64_t inputs, outputs, down, across, tiles;
  Pair padding;
};

// Room for `count` sets of matrices. An odd number of cache lines between the points keeps a
// transform's 36 streams out of each other's way.
class PointBuffer {
 public:
  PointBuffer(Stream& stream, int64_t count, int64_t rows, int64_t columns)
      : point_stride_((CeilDiv(rows * columns, 16) | 1) * 16),
        memory_(Staged::Scratch(stream, {count, kWinogradPoints, point_stride_}, DType::kFloat32)) {
  }

  PointMatrices Get(int64_t index, int64_t columns) const {
    return {memory_.as<float>() + index * kWinogradPoints * point_stride_, point_stride_, columns};
  }

 private:
  int64_t point_stride_;
  Staged memory_;
};

class Winograd {
 public:
  explicit Winograd(const ConvProblem& problem)
      : problem_(problem), shape_(problem), depth_(std::min(kDepth, shape_.inputs)) {
    for (const ConvRole role : {kConvInput, kConvWeight, kConvOutput}) {
      const TensorArg& arg = *problem.tensors[role];
      const Layout layout = role == kConvWeight ? Layout::RowMajor(arg.shape) : BlockedLayout(arg);
      staged_[role] = problem.Stage(role, DType::kFloat32, layout);
      if (role == kConvOutput && problem.addend)
        addend_ = Staged::Input(problem.stream, *problem.addend, DType::kFloat32, layout);
    }
    bias_ = Staged::Input(problem.stream, problem.bias, DType::kFloat32);
    Divide();
  }

  void Run() const {
    problem_.computed == kConvWeight ? ComputeWeight() : ComputeImages();
    staged_[problem_.computed].Commit();
  }

 private:
  struct Share {
    int64_t tile_part, first_tile, tiles, first_output, end_output;
  };

  // Threads that share tiles each transform those, and threads that share panels the filters.
  void Divide() {
    const int64_t threads = AvailableThreads();
    const int64_t panels = CeilDiv(shape_.outputs, width_);
    double least = 0;
    for (int64_t parts = 1; parts <= std::min(threads, panels); ++parts) {
      const int64_t tile_parts = std::min(threads / parts, shape_.tiles);
      const int64_t outputs = std::min(CeilDiv(panels, parts) * width_, shape_.outputs);
      const double cost = static_cast<double>(outputs) *
                          Geometry::Cost(CeilDiv(shape_.tiles, tile_parts), shape_.inputs, outputs);
      if (parts > 1 && cost >= least) continue;
      least = cost;
      panel_parts_ = parts;
      tile_parts_ = tile_parts;
    }
  }

  void ForEachShare(FunctionRef<void(const Share&)> body) const {
    const int64_t panels = CeilDiv(shape_.outputs, width_);
    ParallelFor(tile_parts_ * panel_parts_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t i = part / panel_parts_;
        const int64_t j = part % panel_parts_;
        const int64_t first = shape_.tiles * i / tile_parts_;
        body({i, first, shape_.tiles * (i + 1) / tile_parts_ - first,
              panels * j / panel_parts_ * width_,
              std::min(panels * (j + 1) / panel_parts_ * width_, shape_.outputs)});
      }
    });
  }

  // Cuts a share's tiles into even batches, and calls `body` with each one's inputs transformed.
  void ForEachBatch(const Share& share, int64_t most,
                    FunctionRef<void(const TileRange&, const PointBuffer&)> body) const {
    const int64_t size = CeilDiv(share.tiles, CeilDiv(share.tiles, most));
    const PointBuffer inputs(problem_.stream, CeilDiv(shape_.inputs, depth_), size, depth_);
    const BlockedImages images = ImagesOf(staged_[shape_.source].arg());
    for (int64_t done = 0; done < share.tiles; done += size) {
      const TileRange tiles{share.first_tile + done, std::min(size, share.tiles - done),
                            shape_.down, shape_.across};
      for (int64_t channel = 0; channel < shape_.inputs; channel += block_) {
        loops_.from_inputs(inputs.Get(channel / depth_, depth_).At(0, channel % depth_),
                           images.Block(channel / block_), tiles, shape_.padding[0],
                           shape_.padding[1]);
      }
      body(tiles, inputs);
    }
  }

  // Calls `body(row, column, square)` for the filters from `depth` inputs to `width` outputs.
  void ForEachSquare(float* weights, int64_t input, int64_t depth, int64_t output, int64_t width,
                     FunctionRef<void(int64_t, int64_t, const FilterSquare&)> body) const {
    const int64_t stride = problem_.tensors[kConvWeight]->shape[1] * 9;
    const auto at = [&](int64_t row, int64_t column) {
      if (input + row >= shape_.inputs) return weights;
      return shape_.backward ? weights + (input + row) * stride + (output + column) * 9
                             : weights + (output + column) * stride + (input + row) * 9;
    };
    for (int64_t row = 0; row < depth; row += block_) {
      for (int64_t column = 0; column < width; column += block_) {
        const float* next =
            column + block_ < width ? at(row, column + block_) : at(row + block_, 0);
        body(row, column, {at(row, column), stride, next});
      }
    }
  }

  void ComputeImages() const {
    const BlockedImages images = ImagesOf(staged_[shape_.target].arg());
    const int64_t slices = CeilDiv(shape_.inputs, depth_);
    ForEachShare([&](const Share& share) {
      const int64_t pieces = slices * CeilDiv(share.end_output - share.first_output, width_);
      const bool keeps =
          share.tiles > kMostTiles && pieces * kWinogradPoints * depth_ * width_ <= kMostKept;
      const int64_t most = std::min(keeps ? kFewTiles : kMostTiles, share.tiles);
      const PointBuffer filter_room(problem_.stream, keeps ? pieces : 1, depth_, width_);
      const PointBuffer sum_room(problem_.stream, 1, most, width_);
      ForEachBatch(share, most, [&](const TileRange& tiles, const PointBuffer& inputs) {
        int64_t piece = 0;
        for (int64_t output = share.first_output; output < share.end_output; output += width_) {
          const int64_t width = std::min(width_, share.end_output - output);
          const PointMatrices sums = sum_room.Get(0, width);
          for (int64_t input = 0; input < shape_.inputs; input += depth_) {
            const int64_t depth = std::min(depth_, shape_.inputs - input);
            const PointMatrices filters = filter_room.Get(keeps ? piece++ : 0, width);
            if (!keeps || tiles.first == share.first_tile) {
              ForEachSquare(staged_[kConvWeight].as<float>(), input, depth, output, width,
                            [&](int64_t row, int64_t column, const FilterSquare& square) {
                              loops_.from_filters(filters.At(row, column), square, shape_.backward);
                            });
            }
            const PointMatrices patches = inputs.Get(input / depth_, depth_);
            for (int64_t point = 0; point < kWinogradPoints; ++point) {
              gemm_.multiply_panel(sums.Of(point, tiles.count, width),
                                   patches.Of(point, tiles.count, depth),
                                   filters.Of(point, depth, width).data, input > 0, 1);
            }
          }
          for (int64_t column = 0; column < width; column += block_) {
            const int64_t block = (output + column) / block_;
            loops_.to_outputs(
                images.Block(block), sums.At(0, column), tiles,
                {bias_.arg().present ? bias_.as<float>() + block * block_ : nullptr,
                 problem_.addend ? ImagesOf(addend_.arg()).Block(block).data : nullptr,
                 problem_.relu});
          }
        }
      });
    });
  }

  void ComputeWeight() const {
    const BlockedImages images = ImagesOf(staged_[kConvOutput].arg());
    const int64_t size = problem_.tensors[kConvWeight]->numel();
    float* const total = staged_[kConvWeight].as<float>();
    const Staged others =
        Staged::Scratch(problem_.stream, {tile_parts_ - 1, size}, DType::kFloat32);
    ForEachShare([&](const Share& share) {
      float* const weights =
          share.tile_part == 0 ? total : others.as<float>() + (share.tile_part - 1) * size;
      const int64_t most = std::min(kMostTiles, share.tiles);
      const PointBuffer grad_room(problem_.stream, 1, most, width_);
      const PointBuffer sum_room(problem_.stream, 1, depth_, width_);
      ForEachBatch(share, most, [&](const TileRange& tiles, const PointBuffer& inputs) {
        for (int64_t output = share.first_output; output < share.end_output; output += width_) {
          const int64_t width = std::min(width_, share.end_output - output);
          const PointMatrices grads = grad_room.Get(0, width);
          const PointMatrices sums = sum_room.Get(0, width);
          for (int64_t column = 0; column < width; column += block_)
            loops_.from_outputs(grads.At(0, column), images.Block((output + column) / block_),
                                tiles);
          for (int64_t input = 0; input < shape_.inputs; input += depth_) {
            const int64_t depth = std::min(depth_, shape_.inputs - input);
            const PointMatrices patches = inputs.Get(input / depth_, depth_);
            for (int64_t point = 0; point < kWinogradPoints; ++point) {
              gemm_.multiply_panel(sums.Of(point, depth, width),
                                   patches.Of(point, tiles.count, depth).Transposed(),
                                   grads.Of(point, tiles.count, width).data, false, 1);
            }
            ForEachSquare(weights, input, depth, output, width,
                          [&](int64_t row, int64_t column, const FilterSquare& square) {
                            loops_.to_filters(square, sums.At(row, column),
                                              tiles.first > share.first_tile);
                          });
          }
        }
      });
    });
    AddPartialSums(total, others.as<float>(), tile_parts_ - 1, size);
  }

  const WinogradLoops& loops_ = ActiveWinogradLoops();
  const GemmLoops& gemm_ = ActiveGemmLoops();
  const ConvProblem& problem_;
  Geometry shape_;
  int64_t block_ = ChannelBlock();
  int64_t width_ = gemm_.tile_columns;
  int64_t depth_;
  int64_t tile_parts_ = 1;
  int64_t panel_parts_ = 1;
  std::array<Staged, 3> staged_;
  Staged addend_;
  Staged bias_;
};

}  // namespace

bool SuitsWinograd(const ConvProblem& problem) {
  const ConvAttrs& attrs = problem.attrs;
  const Dims& weight = problem.tensors[kConvWeight]->shape;
  const int64_t block = ChannelBlock();
  if (weight[2] != 3 || weight[3] != 3 || attrs.stride != Pair{1, 1} ||
      attrs.dilation != Pair{1, 1} || attrs.groups != 1 || block == 0 || weight[0] % block != 0 ||
      weight[1] % block != 0 || std::min(weight[0], weight[1]) < kLeastChannels ||
      problem.packed_weight || !WinogradEnabled()) {
    return false;
  }
  const Geometry shape(problem);
  const int64_t direct = problem.tensors[kConvOutput]->numel() / weight[0] * 9;
  return Geometry::Cost(shape.tiles, shape.inputs, shape.outputs) <
         0.8 * static_cast<double>(direct);
}

void ConvolveWithWinograd(const ConvProblem& problem) { Winograd(problem).Run(); }

}  // namespace oneflow::cpu
