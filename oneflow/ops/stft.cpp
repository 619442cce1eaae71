#include "oneflow/ops/assemble.api.h"
#include "oneflow/ops/complex.h"
#include "oneflow/ops/composite.h"
#include "oneflow/ops/copy.h"
#include "oneflow/ops/creation.api.h"
#include "oneflow/ops/fft.api.h"
#include "oneflow/ops/index.api.h"
#include "oneflow/ops/math.api.h"
#include "oneflow/ops/view.h"

namespace oneflow::ops {
namespace {

// The window, centred in a frame.
Tensor FrameWindow(const Tensor& input, int64_t n_fft, int64_t hop, int64_t length,
                   const Tensor& window) {
  Require(hop > 0 && length > 0 && length <= n_fft,
          "expected hop_length > 0 and 0 < win_length <= n_fft, but got ", hop, ", ", length,
          " and ", n_fft);
  Require(!window || window.shape() == Dims{length}, "expected a window of ", length, " points");
  const int64_t before = (n_fft - length) / 2;
  return Pad(window ? window : NewOnes(input, {length}, {RealType(input.dtype())}),
             {before, n_fft - length - before});
}

// Sums frames [..., count, size] that start `hop` apart.
Tensor OverlapAdd(const Tensor& frames, int64_t hop) {
  const int64_t count = frames.size(-2);
  const int64_t size = frames.size(-1);
  const Tensor places = Add(Iota(size, frames), Unsqueeze(Iota(count, frames), 1), hop);
  const Dims shape =
      Joined(LeadingSizes(frames, 2), {CheckedAdd(size, CheckedMul(hop, count - 1))});
  return IndexAdd(NewZeros(frames, shape), -1, Flatten(places), Flatten(frames, -2));
}

}  // namespace

Tensor Stft(const Tensor& input, int64_t n_fft, std::optional<int64_t> hop_length,
            std::optional<int64_t> win_length, const Tensor& window, bool center,
            std::string_view pad_mode, bool normalized, std::optional<bool> onesided,
            std::optional<bool> return_complex) {
  Require((input.rank() == 1 || input.rank() == 2) && IsInexact(input.dtype()),
          "expected one floating-point signal or a batch, but got ", input.dtype(), " of shape ",
          input.shape());
  const int64_t hop = hop_length.value_or(n_fft / 4);
  const Tensor weights = FrameWindow(input, n_fft, hop, win_length.value_or(n_fft), window);
  const bool is_complex = IsComplex(input.dtype()) || IsComplex(weights.dtype());
  Require(is_complex || return_complex.has_value(), "pass return_complex=True for a real signal");
  const Tensor signal = center ? Pad(input, {n_fft / 2, n_fft / 2}, pad_mode) : input;
  const Tensor frames = Mul(Unfold(signal, -1, n_fft, hop), weights);
  const auto transform = onesided.value_or(!is_complex) ? FftRfft : FftFft;
  const Tensor spectra =
      Transpose(transform(frames, {}, -1, normalized ? "ortho" : "backward"), -2, -1);
  return return_complex.value_or(true) ? spectra : ViewAsReal(spectra);
}

Tensor Istft(const Tensor& input, int64_t n_fft, std::optional<int64_t> hop_length,
             std::optional<int64_t> win_length, const Tensor& window, bool center, bool normalized,
             std::optional<bool> onesided, std::optional<int64_t> length, bool return_complex) {
  Require<kTypeError>(IsComplex(input.dtype()), "expected complex spectra, but got ",
                      input.dtype());
  Require((input.rank() == 2 || input.rank() == 3) && input.numel() > 0,
          "expected spectra [..., frequency, frame], but got the shape ", input.shape());
  const int64_t hop = hop_length.value_or(n_fft / 4);
  const Tensor weights = FrameWindow(input, n_fft, hop, win_length.value_or(n_fft), window);
  const bool is_half = onesided.value_or(input.size(-2) != n_fft);
  Require(input.size(-2) == (is_half ? n_fft / 2 + 1 : n_fft), "spectra of shape ", input.shape(),
          " do not fit n_fft=", n_fft);
  Require(!return_complex || !is_half, "one-sided spectra belong to a real signal");
  Require(return_complex || !IsComplex(weights.dtype()),
          "a complex window needs return_complex=True");
  const auto transform = return_complex ? FftIfft : FftIrfft;
  const Tensor frames =
      transform(Transpose(input, -2, -1), n_fft, -1, normalized ? "ortho" : "backward");
  const Tensor sums = OverlapAdd(Mul(frames, weights), hop);
  const Tensor shares = OverlapAdd(Expand(Square(weights), {input.size(-1), n_fft}), hop);
  const int64_t start = center ? n_fft / 2 : 0;
  const int64_t wanted = length.value_or(shares.size(0) - 2 * start);
  Require(wanted >= 0, "the length cannot be negative, but got ", wanted);
  const int64_t kept = std::min(wanted, shares.size(0) - start);
  const Tensor divisor = Narrow(shares, 0, start, kept);
  RequireAll(Gt(Abs(divisor), 1e-11),
             "the windows must overlap so that none of the signal is lost");
  return Pad(Div(Narrow(sums, -1, start, kept), divisor), {0, wanted - kept});
}

}  // namespace oneflow::ops
