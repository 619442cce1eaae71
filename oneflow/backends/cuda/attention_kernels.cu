#include <cmath>

#include "oneflow/backends/cuda/blas.h"
#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/dispatch/op_attrs.h"

// Batched products around a softmax, for a bounded number of scores at a time. Scores are kept in
// the compute type, and weights in that of the inputs, which tensor cores need.
namespace oneflow::cuda {
namespace {

constexpr int64_t kScoresPerMultiprocessor = 1 << 17;
// Rows of this many halves keep the alignment that tensor cores want.
constexpr int64_t kRowUnit = 8;

// Broadcast to the scores. Strides are in bytes.
struct Mask {
  const std::byte* data;
  DType dtype;
  int head_rank;
  int64_t row_stride;
  int64_t key_stride;
  int64_t head_sizes[kMaxRank];  // Innermost first.
  int64_t head_strides[kMaxRank];
};

// Some queries of some heads. The last four have one layout, and may share memory in pairs.
struct Chunk {
  int64_t first_head;
  int64_t first_query;
  bool causal;
  Matrices scores;
  Matrices weights;
  Matrices weight_grads;  // These two are without data in the forward pass.
  Matrices score_grads;
};

template <class T>
__device__ T WarpSum(T value) {
  for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
    value += __shfl_xor_sync(kAllLanes, value, lanes);
  return value;
}

// A warp takes a row. Each element is read and written by one lane alone.
template <class T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    WeighRows(Chunk chunk, const __grid_constant__ Mask mask, int64_t weight_size) {
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const Matrices& shape = chunk.scores;
  for (int64_t row = FirstItem() / kWarpSize; row < shape.count * shape.rows;
       row += ItemStep() / kWarpSize) {
    const int64_t query = chunk.first_query + row % shape.rows;
    const int64_t start = row * shape.row_stride;
    const int64_t open = chunk.causal && query < shape.columns ? query + 1 : shape.columns;
    T* const scores = reinterpret_cast<T*>(shape.data) + start;
    int64_t mask_start = query * mask.row_stride;
    int64_t head = chunk.first_head + row / shape.rows;
    for (int axis = 0; axis < mask.head_rank; ++axis) {
      mask_start += head % mask.head_sizes[axis] * mask.head_strides[axis];
      head /= mask.head_sizes[axis];
    }

    T top = -INFINITY;
    for (int64_t key = lane; key < open; key += kWarpSize) {
      if (mask.data)
        scores[key] += Load<T>(mask.data + mask_start + key * mask.key_stride, mask.dtype);
      top = fmax(top, scores[key]);
    }
    for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
      top = fmax(top, __shfl_xor_sync(kAllLanes, top, lanes));
    // A row that is shut out altogether gets the weights 0.
    if (top == -INFINITY) top = 0;

    const T* const grads = chunk.weight_grads.data
                               ? reinterpret_cast<const T*>(chunk.weight_grads.data) + start
                               : nullptr;
    T total = 0;
    T mean_grad = 0;
    for (int64_t key = lane; key < open; key += kWarpSize) {
      const T power = exp(scores[key] - top);
      scores[key] = power;
      total += power;
      if (grads) mean_grad += power * grads[key];
    }
    total = WarpSum(total);
    const T scale = total == 0 ? 0 : 1 / total;
    if (grads) mean_grad = WarpSum(mean_grad) * scale;

    for (int64_t key = lane; key < shape.columns; key += kWarpSize) {
      const T weight = key < open ? scores[key] * scale : 0;
      const int64_t offset = (start + key) * weight_size;
      Store(chunk.weights.data + offset, chunk.weights.dtype, weight);
      if (grads)
        Store<T>(chunk.score_grads.data + offset, chunk.weights.dtype,
                 key < open ? weight * (grads[key] - mean_grad) : 0);
    }
  }
}

Mask MaskOf(const TensorArg& arg, Dims scores) {
  if (!arg.present) return {};
  TensorArg heads = arg;
  heads.strides = BroadcastStrides(arg.shape, arg.strides, scores);
  Mask mask{arg.data, arg.dtype};
  for (int64_t* stride : {&mask.key_stride, &mask.row_stride}) {
    *stride = heads.strides.back() * SizeOf(arg.dtype);
    heads.strides.pop_back();
    scores.pop_back();
  }
  heads.shape = scores;
  const Axes axes(scores, std::array<const TensorArg*, 1>{&heads}, Axes::Order::kLogical);
  for (const Axes::Axis& axis : axes.axes) {
    mask.head_sizes[mask.head_rank] = axis.size;
    mask.head_strides[mask.head_rank++] = axis.strides[0];
  }
  return mask;
}

class Attention {
 public:
  explicit Attention(const KernelCall& call)
      : call_(call),
        stream_(call.stream),
        attrs_(call.attrs.As<AttentionAttrs>()),
        dtype_(call.in[0].dtype),
        staged_{StageMatrices(stream_, call.in[0]), StageMatrices(stream_, call.in[1]),
                StageMatrices(stream_, call.in[2])},
        query_(Matrices::Of(staged_[0].arg())),
        key_(Matrices::Of(staged_[1].arg())),
        value_(Matrices::Of(staged_[2].arg())) {
    const int64_t budget = CudaStream::Of(stream_).multiprocessors() * kScoresPerMultiprocessor;
    pitch_ = RoundUpTo(key_.rows, kRowUnit);
    rows_ = std::clamp<int64_t>(budget / pitch_, 1, query_.rows);
    heads_ = std::clamp<int64_t>(budget / (pitch_ * rows_), 1, query_.count);
  }

  void Forward() const {
    const Staged out = Staged::Output(stream_, call_.out[0], dtype_);
    ForEachChunk(nullptr, [&](const Chunk& chunk) {
      Gemm(stream_, Queries(Matrices::Of(out.arg()), chunk), chunk.weights, Keys(value_, chunk),
           false);
    });
    out.Commit();
  }

  void Backward() const {
    const Staged staged_grad = StageMatrices(stream_, call_.in[4]);
    const Matrices grad = Matrices::Of(staged_grad.arg());
    // Whether the keys' gradients are not simply one product each.
    const bool sums = rows_ < query_.rows || (attrs_.causal && query_.rows < key_.rows);
    const DType summed = sums ? ComputeType(dtype_) : dtype_;
    const std::array<Staged, 3> out{Staged::Output(stream_, call_.out[0], dtype_),
                                    Staged::Output(stream_, call_.out[1], summed),
                                    Staged::Output(stream_, call_.out[2], summed)};
    if (sums) {
      Fill(stream_, out[1].arg(), 0);
      Fill(stream_, out[2].arg(), 0);
    }
    ForEachChunk(&grad, [&](const Chunk& chunk) {
      Gemm(stream_, Queries(Matrices::Of(out[0].arg()), chunk), chunk.score_grads,
           Keys(key_, chunk), false, attrs_.scale);
      Gemm(stream_, Keys(Matrices::Of(out[1].arg()), chunk), chunk.score_grads.Transposed(),
           Queries(query_, chunk), sums, attrs_.scale);
      Gemm(stream_, Keys(Matrices::Of(out[2].arg()), chunk), chunk.weights.Transposed(),
           Queries(grad, chunk), sums);
    });
    for (const Staged& staged : out) staged.Commit();
  }

 private:
  static Matrices Queries(const Matrices& all, const Chunk& chunk) {
    return all.Part(chunk.first_head, chunk.scores.count, chunk.first_query, chunk.scores.rows);
  }
  static Matrices Keys(const Matrices& all, const Chunk& chunk) {
    return all.Part(chunk.first_head, chunk.scores.count, 0, chunk.scores.columns);
  }

  void ForEachChunk(const Matrices* grad, FunctionRef<void(const Chunk&)> use) const {
    Dims all_scores = call_.in[0].shape;
    all_scores.back() = key_.rows;
    const Mask mask = MaskOf(call_.in[3], all_scores);
    const DType compute = ComputeType(dtype_);
    const Dims room{grad ? 2 : 1, heads_ * rows_ * pitch_};
    const Staged wide = Staged::Scratch(stream_, room, compute);
    const Staged narrow = IsHalf(dtype_) ? Staged::Scratch(stream_, room, dtype_) : wide;
    for (int64_t head = 0; head < query_.count; head += heads_) {
      for (int64_t query = 0; query < query_.rows; query += rows_) {
        const int64_t heads = std::min(heads_, query_.count - head);
        const int64_t rows = std::min(rows_, query_.rows - query);
        const int64_t keys = attrs_.causal ? std::min(key_.rows, query + rows) : key_.rows;
        const auto part = [&](const Staged& scratch, int64_t index) {
          const DType dtype = scratch.arg().dtype;
          std::byte* const data =
              index < room[0] ? scratch.arg().data + index * room[1] * SizeOf(dtype) : nullptr;
          return Matrices{data, dtype, heads, rows, keys, rows * pitch_, pitch_, 1};
        };
        const Chunk chunk{head,           query,           attrs_.causal,
                          part(wide, 0),  part(narrow, 0), part(wide, 1),
                          part(narrow, 1)};
        Gemm(stream_, chunk.scores, Queries(query_, chunk), Keys(key_, chunk).Transposed(), false,
             attrs_.scale);
        if (grad)
          Gemm(stream_, chunk.weight_grads, Queries(*grad, chunk), Keys(value_, chunk).Transposed(),
               false);
        Launch(stream_, Grid::For(stream_, heads * rows * kWarpSize),
               compute == DType::kFloat64 ? WeighRows<double> : WeighRows<float>, chunk, mask,
               SizeOf(dtype_));
        use(chunk);
      }
    }
  }

  const KernelCall& call_;
  Stream& stream_;
  AttentionAttrs attrs_;
  DType dtype_;
  std::array<Staged, 3> staged_;
  Matrices query_;
  Matrices key_;
  Matrices value_;
  // The most that a chunk has.
  int64_t pitch_;
  int64_t rows_;
  int64_t heads_;
};

// Empty inputs never get here: the op composes their result.
const CudaKernel kAttention("attention", [](const KernelCall& call) { Attention(call).Forward(); });
const CudaKernel kAttentionBackward("attention_backward",
                                    [](const KernelCall& call) { Attention(call).Backward(); });

}  // namespace
}  // namespace oneflow::cuda
