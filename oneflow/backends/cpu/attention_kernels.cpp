#include <algorithm>
#include <cmath>

#include "oneflow/backends/cpu/gemm.h"
#include "oneflow/backends/cpu/matrix_stack.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {
namespace {

// The weights exist for only this many queries at a time, and a causal block skips later keys.
constexpr int64_t kQueriesPerBlock = 64;

template <class T>
class Attention {
 public:
  explicit Attention(const KernelCall& call)
      : call_(call),
        attrs_(call.attrs.As<AttentionAttrs>()),
        scale_(static_cast<T>(attrs_.scale)),
        query_(call.stream, call.in[0]),
        key_(call.stream, call.in[1]),
        value_(call.stream, call.in[2]),
        own_mask_(Staged::Input(call.stream, call.in[3], kDTypeOf<T>)),
        mask_(own_mask_.arg()) {
    if (!mask_.present) return;
    Dims scores = call.in[0].shape;
    scores.back() = key_[0].rows;
    mask_.strides = BroadcastStrides(mask_.shape, mask_.strides, scores);
    mask_.shape = scores;
  }

  void Forward() const {
    const Staged out = StageOutput(0);
    ForEachBlock([&](int64_t head, int64_t first, const Matrix<T>& weights, T*) {
      Gemm(MatrixAt<T>(out.arg(), head).Rows(first, weights.rows), weights,
           value_[head].Rows(0, weights.columns), false);
    });
    out.Commit();
  }

  void Backward() const {
    const MatrixStack<T> grad(call_.stream, call_.in[4]);
    const std::array<Staged, 3> out = {StageOutput(0), StageOutput(1), StageOutput(2)};
    Fill(out[1].arg(), 0);
    Fill(out[2].arg(), 0);
    ForEachBlock([&](int64_t head, int64_t first, const Matrix<T>& weights, T* spare) {
      const int64_t keys = weights.columns;
      const Matrix<T> g = grad[head].Rows(first, weights.rows);
      Gemm(MatrixAt<T>(out[2].arg(), head).Rows(0, keys), weights.Transposed(), g, true);
      const auto score_grads = Matrix<T>::RowMajor(spare, weights.rows, keys);
      Gemm(score_grads, g, value_[head].Rows(0, keys).Transposed(), false);
      for (int64_t row = 0; row < weights.rows; ++row) {
        loops_.softmax_backward(&score_grads.at(row, 0), &score_grads.at(row, 0),
                                &weights.at(row, 0), keys);
      }
      Gemm(MatrixAt<T>(out[0].arg(), head).Rows(first, weights.rows), score_grads,
           key_[head].Rows(0, keys), false, scale_);
      Gemm(MatrixAt<T>(out[1].arg(), head).Rows(0, keys), score_grads.Transposed(),
           query_[head].Rows(first, weights.rows), true, scale_);
    });
    for (const Staged& staged : out) staged.Commit();
  }

 private:
  Staged StageOutput(size_t index) const {
    return Staged::Output(call_.stream, call_.out[index], kDTypeOf<T>, {call_.out[index].strides});
  }

  // Calls `body(head, first query, weights, spare)`, with spare room for as many values again.
  void ForEachBlock(FunctionRef<void(int64_t, int64_t, const Matrix<T>&, T*)> body) const {
    const int64_t queries = query_[0].rows;
    const int64_t keys = key_[0].rows;
    const int64_t block = std::min(queries, kQueriesPerBlock);
    const int64_t head_size = queries * query_[0].columns;
    ForEachInStack(
        call_.in[0].numel() / head_size, head_size * keys, [&](int64_t begin, int64_t end) {
          const Staged scratch = Staged::Scratch(call_.stream, {2, block, keys}, kDTypeOf<T>);
          for (int64_t head = begin; head < end; ++head) {
            for (int64_t first = 0; first < queries; first += block) {
              const int64_t rows = std::min(block, queries - first);
              const auto weights = Matrix<T>::RowMajor(
                  scratch.as<T>(), rows, attrs_.causal ? std::min(keys, first + rows) : keys);
              ComputeWeights(weights, head, first);
              body(head, first, weights, scratch.as<T>() + block * keys);
            }
          }
        });
  }

  void ComputeWeights(const Matrix<T>& weights, int64_t head, int64_t first) const {
    constexpr T kShutOut = -std::numeric_limits<T>::infinity();
    const int64_t keys = weights.columns;
    Gemm(weights, query_[head].Rows(first, weights.rows), key_[head].Rows(0, keys).Transposed(),
         false, scale_);
    const Matrix<T> mask = mask_.present ? MatrixAt<T>(mask_, head) : Matrix<T>{};
    for (int64_t row = 0; row < weights.rows; ++row) {
      T* const scores = &weights.at(row, 0);
      if (mask_.present) {
        for (int64_t key = 0; key < keys; ++key) scores[key] += mask.at(first + row, key);
      }
      if (attrs_.causal)
        std::fill(scores + std::min(keys, first + row + 1), scores + keys, kShutOut);
      if (std::all_of(scores, scores + keys, [&](T score) { return score == kShutOut; })) {
        std::fill_n(scores, keys, 0);
      } else {
        loops_.softmax(scores, scores, keys);
      }
    }
  }

  const KernelCall& call_;
  const SoftmaxLoopsOf<T>& loops_ = ActiveSoftmaxLoops().Of<T>();
  AttentionAttrs attrs_;
  T scale_;
  MatrixStack<T> query_;
  MatrixStack<T> key_;
  MatrixStack<T> value_;
  Staged own_mask_;
  TensorArg mask_;  // Broadcast to the scores.
};

const CpuKernel kAttention("attention", [](const KernelCall& call) {
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) { Attention<T>(call).Forward(); });
});
const CpuKernel kAttentionBackward("attention_backward", [](const KernelCall& call) {
  VisitFloatType(call.out[0].dtype, [&]<class T>(T) { Attention<T>(call).Backward(); });
});

}  // namespace
}  // namespace oneflow::cpu
