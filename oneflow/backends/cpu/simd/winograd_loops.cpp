#include <algorithm>

#include "oneflow/backends/cpu/simd/conv_epilogue.h"
#include "oneflow/backends/cpu/simd/transpose.h"

// See Note [Winograd].
namespace oneflow::cpu::ONEFLOW_ISA {
namespace {

using V = Vector<float>;
constexpr int64_t kLanes = V::kLanes;
constexpr int64_t kTaps = 9;
template <size_t kSize>
using Line = std::array<V, kSize>;

// The points are 0, ±a, ±b and infinity. With the customary 1 and 2, errors are several times
// larger.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;
// The reciprocals of each point's distances to the others, multiplied.
constexpr float kScale0 = 1 / (kA2 * kB2);
constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

Line<6> FromInputs(const Line<6>& d) {
  const V even_a = d[4] - kB2 * d[2];
  const V odd_a = d[3] - kB2 * d[1];
  const V even_b = d[4] - kA2 * d[2];
  const V odd_b = d[3] - kA2 * d[1];
  return {even_b - kB2 * (d[2] - kA2 * d[0]),
          even_a + kA * odd_a,
          even_a - kA * odd_a,
          even_b + kB * odd_b,
          even_b - kB * odd_b,
          d[5] - kA2 * d[3] - kB2 * odd_b};
}

Line<4> ToOutputs(const Line<6>& m) {
  const V sum_a = m[1] + m[2];
  const V gap_a = m[1] - m[2];
  const V sum_b = m[3] + m[4];
  const V gap_b = m[3] - m[4];
  return {m[0] + sum_a + sum_b, kA * gap_a + kB * gap_b, kA2 * sum_a + kB2 * sum_b,
          m[5] + kA2 * kA * gap_a + kB2 * kB * gap_b};
}

Line<6> FromOutputs(const Line<4>& y) {
  const V even_a = y[0] + kA2 * y[2];
  const V odd_a = y[1] + kA2 * y[3];
  const V even_b = y[0] + kB2 * y[2];
  const V odd_b = y[1] + kB2 * y[3];
  return {y[0], even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b,
          y[3]};
}

Line<6> FromFilter(const Line<3>& g) {
  const V even_a = kScaleA * g[0] + kScaleA * kA2 * g[2];
  const V even_b = kScaleB * g[0] + kScaleB * kB2 * g[2];
  return {kScale0 * g[0],
          even_a + kScaleA * kA * g[1],
          even_a - kScaleA * kA * g[1],
          even_b + kScaleB * kB * g[1],
          even_b - kScaleB * kB * g[1],
          g[2]};
}

Line<3> ToFilter(const Line<6>& u) {
  const V sum_a = kScaleA * (u[1] + u[2]);
  const V sum_b = kScaleB * (u[3] + u[4]);
  return {kScale0 * u[0] + sum_a + sum_b,
          kScaleA * kA * (u[1] - u[2]) + kScaleB * kB * (u[3] - u[4]),
          u[5] + kA2 * sum_a + kB2 * sum_b};
}

template <size_t kSize>
Line<kSize> MakeLine(const auto& element) {
  return [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return Line<kSize>{element(int64_t{kIndices})...};
  }(std::make_index_sequence<kSize>());
}

// Applies a transform down the columns of a square, then along its rows.
template <size_t kIn, size_t kOut, Line<kOut> (*kTransform)(const Line<kIn>&)>
void Transform(const auto& load, const auto& store) {
  alignas(kVectorBytes) float half[kOut][kIn][kLanes];
#pragma GCC unroll 6
  for (size_t x = 0; x < kIn; ++x) {
    const Line<kOut> column = kTransform(MakeLine<kIn>([&](int64_t y) { return load(y, x); }));
#pragma GCC unroll 6
    for (size_t y = 0; y < kOut; ++y) column[y].Store(half[y][x]);
  }
#pragma GCC unroll 6
  for (size_t y = 0; y < kOut; ++y) {
    const Line<kOut> row =
        kTransform(MakeLine<kIn>([&](int64_t x) { return V::Load(half[y][x]); }));
#pragma GCC unroll 6
    for (size_t x = 0; x < kOut; ++x) store(y, x, row[x]);
  }
}

auto PointReader(const PointMatrices& from, int64_t row) {
  return [at = from.At(row, 0)](int64_t y, int64_t x) {
    return V::Load(at.data + (y * 6 + x) * at.point_stride);
  };
}

auto PointWriter(const PointMatrices& to, int64_t row) {
  return [at = to.At(row, 0)](int64_t y, int64_t x, V value) {
    value.Store(at.data + (y * 6 + x) * at.point_stride);
  };
}

// The pixels about one tile, of which some may lie outside the image.
struct Patch {
  bool Has(int64_t y, int64_t x) const {
    return static_cast<uint64_t>(top + y) < height && static_cast<uint64_t>(left + x) < width;
  }
  int64_t Offset(int64_t y, int64_t x) const { return corner + y * row_stride + x * pixel_stride; }

  int64_t top, left;
  uint64_t height, width;
  int64_t corner, row_stride, pixel_stride;
};

void ForEachPatch(const BlockedImages images, const TileRange tiles, int64_t top_padding,
                  int64_t left_padding, const auto& visit) {
  int64_t column = tiles.first % tiles.across;
  int64_t row = tiles.first / tiles.across % tiles.down;
  int64_t image = tiles.first / tiles.across / tiles.down;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const int64_t top = row * kWinogradTile - top_padding;
    const int64_t left = column * kWinogradTile - left_padding;
    visit(
        tile,
        Patch{top, left, static_cast<uint64_t>(images.height), static_cast<uint64_t>(images.width),
              image * images.image_stride + (top * images.width + left) * images.pixel_stride,
              images.width * images.pixel_stride, images.pixel_stride});
    if (++column < tiles.across) continue;
    column = 0;
    if (++row < tiles.down) continue;
    row = 0;
    ++image;
  }
}

template <size_t kSide, Line<6> (*kTransform)(const Line<kSide>&)>
void TransformPatches(const PointMatrices& to, const BlockedImages& from, const TileRange& tiles,
                      int64_t top_padding, int64_t left_padding) {
  const float* const data = from.data;
  ForEachPatch(from, tiles, top_padding, left_padding, [&](int64_t tile, const Patch& patch) {
    const auto load = [&](int64_t y, int64_t x) {
      return patch.Has(y, x) ? V::Load(data + patch.Offset(y, x)) : V(0);
    };
    Transform<kSide, 6, kTransform>(load, PointWriter(to, tile));
  });
}

[[gnu::flatten]] void LoadInputs(const PointMatrices& to, const BlockedImages& from,
                                 const TileRange& tiles, int64_t top_padding,
                                 int64_t left_padding) {
  TransformPatches<6, FromInputs>(to, from, tiles, top_padding, left_padding);
}

[[gnu::flatten]] void LoadOutputs(const PointMatrices& to, const BlockedImages& from,
                                  const TileRange& tiles) {
  TransformPatches<4, FromOutputs>(to, from, tiles, 0, 0);
}

[[gnu::flatten]] void StoreOutputs(const BlockedImages& to, const PointMatrices& from,
                                   const TileRange& tiles, const ConvEpilogue& given) {
  const ConvEpilogue epilogue = given;
  float* const data = to.data;
  ForEachPatch(to, tiles, 0, 0, [&](int64_t tile, const Patch& patch) {
    Transform<6, 4, ToOutputs>(PointReader(from, tile), [&](int64_t y, int64_t x, V value) {
      if (patch.Has(y, x)) Finish(data, patch.Offset(y, x), value, epilogue);
    });
  });
}

void PrefetchFilter(const FilterSquare& square, int64_t filter) {
  for (int64_t i = 0; i < kTaps; ++i)
    __builtin_prefetch(square.next + filter * square.stride + i * kLanes, 0, 2);
}

// By row, then tap.
using Weights = float[kLanes * kTaps][kLanes];

[[gnu::flatten]] void LoadFilters(const PointMatrices& to, const FilterSquare& from,
                                  bool backward) {
  alignas(kVectorBytes) Weights by_input;
  alignas(kVectorBytes) Weights by_output;
  for (int64_t at = 0; at < kLanes * kTaps; at += kLanes) {
    TransposeSquare([&](int64_t i) { return by_input[at + i]; },
                    [&](int64_t filter) { return from.data + filter * from.stride + at; });
  }
  for (int64_t tap = 0; backward && tap < kTaps; ++tap) {
    TransposeSquare([&](int64_t i) { return by_output[i * kTaps + kTaps - 1 - tap]; },
                    [&](int64_t i) { return by_input[i * kTaps + tap]; });
  }
  const Weights& weights = backward ? by_output : by_input;
  for (int64_t row = 0; row < kLanes; ++row) {
    PrefetchFilter(from, row);
    Transform<3, 6, FromFilter>(
        [&](int64_t y, int64_t x) { return V::Load(weights[row * kTaps + y * 3 + x]); },
        PointWriter(to, row));
  }
}

[[gnu::flatten]] void StoreFilters(const FilterSquare& to, const PointMatrices& from,
                                   bool accumulate) {
  alignas(kVectorBytes) Weights by_input;
  for (int64_t row = 0; row < kLanes; ++row) {
    PrefetchFilter(to, row);
    Transform<6, 3, ToFilter>(PointReader(from, row), [&](int64_t y, int64_t x, V value) {
      value.Store(by_input[row * kTaps + y * 3 + x]);
    });
  }
  for (int64_t at = 0; at < kLanes * kTaps; at += kLanes) {
    alignas(kVectorBytes) float plain[kLanes][kLanes];
    TransposeSquare([&](int64_t i) { return plain[i]; },
                    [&](int64_t i) { return by_input[at + i]; });
    for (int64_t filter = 0; filter < kLanes; ++filter) {
      float* const place = to.data + filter * to.stride + at;
      (accumulate ? V::Load(plain[filter]) + V::Load(place) : V::Load(plain[filter])).Store(place);
    }
  }
}

}  // namespace

constinit const WinogradLoops kWinogradLoops{LoadInputs, LoadOutputs, StoreOutputs, LoadFilters,
                                             StoreFilters};

}  // namespace oneflow::cpu::ONEFLOW_ISA
