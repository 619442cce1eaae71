#include <algorithm>
#include <bit>
#include <kissfft/kissfft.hh>
#include <numbers>

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/numeric_attrs.h"

namespace oneflow::cpu {
namespace {

using Number = std::complex<double>;
using Row = std::vector<Number>;

// KISS FFT takes time in proportion to each prime factor of the length.
bool HasLargeFactor(int64_t length) {
  for (int64_t factor = 2; factor < 64; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// The forward transform of one length, for one thread. An awkward length becomes a convolution
// with a chirp, by Bluestein's method.
class Transform {
 public:
  explicit Transform(int64_t length)
      : length_(length),
        padded_(HasLargeFactor(length) ? static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length))
                                       : length),
        plan_(padded_, false),
        in_(padded_),
        out_(padded_) {
    if (padded_ == length_) return;
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
      chirp_.push_back(std::polar(
          1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
      in_[k] = in_[(padded_ - k) % padded_] = std::conj(chirp_[k]) / static_cast<double>(padded_);
    }
    filter_.resize(padded_);
    plan_.transform(in_.data(), filter_.data());
  }

  // The inverse is the forward transform between two conjugations.
  template <class T>
  void Run(const T* from, T* to, bool inverse) {
    const double sign = inverse ? -1 : 1;
    for (int64_t k = 0; k < length_; ++k) in_[k] = {from[2 * k], sign * from[2 * k + 1]};
    if (length_ == 1) {
      out_ = in_;
    } else if (padded_ == length_) {
      plan_.transform(in_.data(), out_.data());
    } else {
      Convolve();
    }
    for (int64_t k = 0; k < length_; ++k) {
      to[2 * k] = static_cast<T>(out_[k].real());
      to[2 * k + 1] = static_cast<T>(sign * out_[k].imag());
    }
  }

 private:
  void Convolve() {
    for (int64_t k = 0; k < padded_; ++k) in_[k] = k < length_ ? in_[k] * chirp_[k] : 0;
    plan_.transform(in_.data(), out_.data());
    for (int64_t k = 0; k < padded_; ++k) in_[k] = std::conj(out_[k] * filter_[k]);
    plan_.transform(in_.data(), out_.data());
    for (int64_t k = 0; k < length_; ++k) out_[k] = std::conj(out_[k]) * chirp_[k];
  }

  int64_t length_;
  int64_t padded_;
  kissfft<double> plan_;
  Row in_;
  Row out_;
  Row chirp_;
  Row filter_;
};

void Fft(const KernelCall& call) {
  const TensorArg& out = call.out[0];
  const int64_t length = out.shape[out.rank() - 2];
  const bool inverse = call.attrs.As<FftAttrs>().inverse;
  const Staged in = Staged::Input(call.stream, call.in[0], out.dtype);
  ParallelFor(out.numel() / (2 * length), GrainFor(8 * length), [&](int64_t begin, int64_t end) {
    Transform transform(length);
    VisitFloatType(out.dtype, [&]<class T>(T) {
      for (int64_t at = 2 * length * begin; at < 2 * length * end; at += 2 * length)
        transform.Run(in.as<T>() + at, out.as<T>() + at, inverse);
    });
  });
}

const CpuKernel kFft("fft", Fft);

}  // namespace
}  // namespace oneflow::cpu
