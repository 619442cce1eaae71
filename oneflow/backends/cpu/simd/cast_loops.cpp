#include <algorithm>

#include "oneflow/backends/cpu/loops.h"
#include "oneflow/backends/cpu/simd/transpose.h"

namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

// A bool is read as a byte, since memory from outside may hold values other than 0 and 1.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// Returns how many of the first elements it converted, where the CPU has instructions for that.
template <class To, class From>
int64_t CastVectors(To* /*out*/, const From* /*in*/, int64_t /*count*/) {
  return 0;
}

#if defined(__AVX2__)
int64_t CastVectors(float* out, const Float16* in, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8)
    _mm256_storeu_ps(out + i,
                     _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i))));
  return count / 8 * 8;
}

int64_t CastVectors(Float16* out, const float* in, int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return count / 8 * 8;
}
#endif

template <class To, class From>
void Cast(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  const auto convert = [](Stored<From> value) {
    // Through a bool, the compiler would branch.
    if constexpr (std::is_same_v<From, bool>) value = std::min<uint8_t>(value, 1);
    return static_cast<Stored<To>>(CastElement<To>(value));
  };
  const int64_t to_step = to.column_stride / int64_t{sizeof(To)};
  const int64_t from_step = from.column_stride / int64_t{sizeof(From)};
  for (int64_t row = 0; row < rows; ++row) {
    auto* __restrict out = reinterpret_cast<Stored<To>*>(to.data + row * to.row_stride);
    const auto* __restrict in =
        reinterpret_cast<const Stored<From>*>(from.data + row * from.row_stride);
    if (to_step == 1 && from_step == 1) {
      for (int64_t i = CastVectors(out, in, columns); i < columns; ++i) out[i] = convert(in[i]);
    } else if (std::is_same_v<To, From> && to_step == 1 && from_step == 0) {
      const auto value = convert(*in);
      for (int64_t i = 0; i < columns; ++i) out[i] = value;
    } else {
      // Vectorising this would build each vector from single loads, for no gain.
      for (int64_t i = 0; i < columns; ++i) {
        out[i * to_step] = convert(in[i * from_step]);
        asm volatile("");
      }
    }
  }
}

// Copies `count` contiguous lines of `length` floats to `length` lines of `count`.
void Transpose(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t count,
               int64_t length) {
  using V = Vector<float>;
  constexpr int64_t kSide = V::kLanes;
  for (int64_t i = 0; i < count; i += kSide) {
    for (int64_t j = 0; j < length; j += kSide) {
      const auto source = [&](int64_t line) { return from + (i + line) * from_stride + j; };
      const auto target = [&](int64_t line) { return to + (j + line) * to_stride + i; };
      if (i + kSide <= count && j + kSide <= length) {
        TransposeSquare(target, source);
        continue;
      }
      alignas(kVectorBytes) float square[kSide][kSide];
      for (int64_t line = 0; line < kSide; ++line)
        (i + line < count ? V::Load(source(line), length - j, 0) : V(0)).Store(square[line]);
      const auto place = [&](int64_t line) { return square[line]; };
      TransposeSquare(place, place);
      for (int64_t line = 0; line < std::min(kSide, length - j); ++line)
        V::Load(square[line]).Store(target(line), count - i);
    }
  }
}

// Packing, unpacking and transposed operands all come here.
void CopyFloats(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  using V = Vector<float>;
  constexpr int64_t kSize = sizeof(float);
  auto* const out = reinterpret_cast<float*>(to.data);
  const auto* const in = reinterpret_cast<const float*>(from.data);
  if (V::kLanes >= 8 && std::min(rows, columns) >= 4 && to.column_stride == kSize &&
      from.column_stride > kSize && from.row_stride == kSize) {
    Transpose(out, to.row_stride / kSize, in, from.column_stride / kSize, columns, rows);
  } else if (columns == V::kLanes && to.column_stride == kSize && from.column_stride == kSize) {
    const int64_t to_step = to.row_stride / kSize;
    const int64_t from_step = from.row_stride / kSize;
    for (int64_t row = 0; row < rows; ++row)
      V::Load(in + row * from_step).Store(out + row * to_step);
  } else {
    Cast<float, float>(to, from, rows, columns);
  }
}

constexpr CastLoops MakeLoops() {
  CastLoops table{};
  for (int from = 0; from < kNumRealDTypes; ++from) {
    for (int to = 0; to < kNumRealDTypes; ++to) {
      table.loops[from][to] = VisitDType(static_cast<DType>(from), [&]<class From>(From) {
        return VisitDType(static_cast<DType>(to),
                          []<class To>(To) -> CastLoop { return Cast<To, From>; });
      });
    }
  }
  constexpr auto kFloat = static_cast<int>(DType::kFloat32);
  table.loops[kFloat][kFloat] = CopyFloats;
  return table;
}

}  // namespace

constinit const CastLoops kCastLoops = MakeLoops();

}  // namespace oneflow::cpu::ONEFLOW_ISA
