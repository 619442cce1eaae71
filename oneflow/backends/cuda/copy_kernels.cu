#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cuda {
namespace {

constexpr int kTile = 32;
constexpr int kTileRows = 8;
// A narrower transposition would leave most of a tile's threads idle.
constexpr int64_t kLeastTileSide = 8;
constexpr int kCatBatch = 64;

struct Cast {
  DType to;
  DType from;
};

// T holds any value of the source exactly.
template <class T>
__global__ void CopyWalked(Walk<2> walk, Cast cast) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep()) {
    const auto at = walk.At(i);
    Store(at.of[0], cast.to, Load<T>(at.of[1], cast.from));
  }
}

__global__ void CastQuads(void* to, const void* from, Cast cast, int64_t quads) {
  for (int64_t i = FirstItem(); i < quads; i += ItemStep())
    StoreQuad(to, cast.to, i, LoadQuad(from, cast.from, i));
}

// A matrix that is contiguous along its columns in the target, and along its rows in the source.
struct Transposition {
  Walk<2> batch;
  int64_t columns;
  int64_t rows;
  int64_t to_strides[2];  // Of a column and a row.
  int64_t from_strides[2];
};

// Reads and writes are both coalesced, since a tile turns in shared memory.
template <class T>
__global__ void CopyTransposed(Transposition shape, Cast cast) {
  T* const tile = SharedMemory<T>();
  const int lane = static_cast<int>(threadIdx.x) % kTile;
  const int first_line = static_cast<int>(threadIdx.x) / kTile;
  const int64_t across = (shape.columns + kTile - 1) / kTile;
  const int64_t per_matrix = across * ((shape.rows + kTile - 1) / kTile);
  for (int64_t item = blockIdx.x; item < per_matrix * shape.batch.count; item += gridDim.x) {
    const auto at = shape.batch.At(item / per_matrix);
    const int64_t left = item % across * kTile;
    const int64_t top = item % per_matrix / across * kTile;
    for (int line = first_line; line < kTile; line += kTileRows) {
      if (left + line >= shape.columns || top + lane >= shape.rows) continue;
      tile[line * (kTile + 1) + lane] = Load<T>(
          at.of[1] + (left + line) * shape.from_strides[0] + (top + lane) * shape.from_strides[1],
          cast.from);
    }
    __syncthreads();
    for (int line = first_line; line < kTile; line += kTileRows) {
      if (left + lane >= shape.columns || top + line >= shape.rows) continue;
      Store(at.of[0] + (left + lane) * shape.to_strides[0] + (top + line) * shape.to_strides[1],
            cast.to, tile[lane * (kTile + 1) + line]);
    }
    __syncthreads();
  }
}

__global__ void FillWalked(Walk<1> walk, DType bits_dtype, int64_t bits) {
  for (int64_t i = FirstItem(); i < walk.count; i += ItemStep())
    Store(walk.At(i).of[0], bits_dtype, bits);
}

template <class T>
__global__ void Sequence(char* out, DType dtype, int64_t size, int64_t count, T start, T step) {
  for (int64_t i = FirstItem(); i < count; i += ItemStep())
    Store(out + i * size, dtype, start + step * static_cast<T>(i));
}

// Rows of several inputs, each dense, that lie side by side in the output. Lengths are in words.
struct CatBatch {
  struct Part {
    const void* data;
    int64_t length;
    int64_t start;
  };
  Part parts[kCatBatch];
  void* out;
  int64_t rows;
  int64_t out_length;
};

template <class Word>
__global__ void CatRows(const __grid_constant__ CatBatch batch) {
  const CatBatch::Part part = batch.parts[blockIdx.y];
  for (int64_t i = FirstItem(); i < batch.rows * part.length; i += ItemStep()) {
    *Aligned(static_cast<Word*>(batch.out) + i / part.length * batch.out_length + part.start +
             i % part.length) = *Aligned(static_cast<const Word*>(part.data) + i);
  }
}

// The integer type that moves an element without looking at it.
DType BitsOf(DType dtype) {
  const int64_t size = SizeOf(dtype);
  if (size <= 2) return size == 1 ? DType::kUInt8 : DType::kInt16;
  return size == 4 ? DType::kInt32 : DType::kInt64;
}

template <class T>
void CopyAs(Stream& stream, Axes axes, Cast cast) {
  const auto runs_across = [&](const Axes::Axis& axis) {
    return axis.strides[1] == SizeOf(cast.from) && axis.size >= kLeastTileSide;
  };
  const size_t row_axis = std::ranges::find_if(axes.axes, runs_across) - axes.axes.begin();
  if (row_axis == 0 || row_axis == axes.axes.size() || axes.axes[0].size < kLeastTileSide ||
      axes.axes[0].strides[1] == 0) {
    ForEachWalk<2>(axes, [&](const Walk<2>& walk) {
      Launch(stream, Grid::For(stream, walk.count), CopyWalked<T>, walk, cast);
    });
    return;
  }
  const Axes::Axis columns = axes.axes[0];
  const Axes::Axis rows = axes.axes[row_axis];
  axes.axes.erase_at(row_axis);
  axes.axes.erase_at(0);
  axes.count /= columns.size * rows.size;
  ForEachWalk<2>(axes, [&](const Walk<2>& batch) {
    const int64_t tiles = batch.count * CeilDiv(columns.size, kTile) * CeilDiv(rows.size, kTile);
    Launch(stream,
           Grid::OfBlocks(stream, tiles, kTile * kTileRows, sizeof(T) * kTile * (kTile + 1)),
           CopyTransposed<T>,
           {batch,
            columns.size,
            rows.size,
            {columns.strides[0], rows.strides[0]},
            {columns.strides[1], rows.strides[1]}},
           cast);
  });
}

void Arange(const KernelCall& call) {
  const auto attrs = call.attrs.As<ArangeAttrs>();
  const auto fill = [&]<class T>(T start, T step) {
    Launch(call.stream, Grid::For(call.stream, attrs.length), Sequence<T>, call.out[0].as<char>(),
           attrs.dtype, SizeOf(attrs.dtype), attrs.length, start, step);
  };
  if (attrs.start.is_floating() || attrs.step.is_floating())
    return fill(attrs.start.To<double>(), attrs.step.To<double>());
  fill(attrs.start.To<int64_t>(), attrs.step.To<int64_t>());
}

// Inputs that are laid out like the output go in few launches, however many they are.
void Cat(const KernelCall& call) {
  const int64_t dim = call.attrs.As<AlongAttrs>().dim;
  const TensorArg& out = call.out[0];
  const int64_t size = SizeOf(out.dtype);
  const int64_t slice_bytes = out.strides[dim] * size;
  const int64_t out_length = out.shape[dim] * slice_bytes;
  std::vector<CatBatch::Part> parts;
  auto alignment = static_cast<uint64_t>(out_length) | reinterpret_cast<uintptr_t>(out.data);
  for (int64_t start = 0; const TensorArg& in : call.in) {
    if (in.numel() == 0) continue;
    TensorArg target = out;
    target.data += start * slice_bytes;
    target.shape = in.shape;
    Dims packed = out.strides;
    for (int64_t d = 0; d < out.rank(); ++d) {
      if (d != dim && out.strides[d] > out.strides[dim])
        packed[d] = out.strides[d] / out.shape[dim] * in.shape[dim];
    }
    if (out.shape[dim] > 1 && in.dtype == out.dtype && SameLayout(in.shape, in.strides, packed)) {
      parts.push_back({in.data, in.shape[dim] * slice_bytes, start * slice_bytes});
      alignment |= reinterpret_cast<uintptr_t>(in.data) |
                   static_cast<uint64_t>(parts.back().length | parts.back().start);
    } else {
      Copy(call.stream, target, in);
    }
    start += in.shape[dim];
  }
  const auto join = [&]<class Word>(Word) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(Word));
    for (size_t first = 0; first < parts.size(); first += kCatBatch) {
      CatBatch batch{{}, out.data, out.numel() * size / out_length, out_length / kSize};
      const size_t count = std::min<size_t>(kCatBatch, parts.size() - first);
      int64_t longest = 0;
      for (size_t i = 0; i < count; ++i) {
        const CatBatch::Part& part = parts[first + i];
        batch.parts[i] = {part.data, part.length / kSize, part.start / kSize};
        longest = std::max(longest, batch.parts[i].length);
      }
      Grid grid = Grid::For(call.stream, longest * batch.rows);
      grid.blocks.y = count;
      Launch(call.stream, grid, CatRows<Word>, batch);
    }
  };
  if (alignment % 16 == 0) return join(Pack<uint32_t, 4>{});
  if (alignment % 4 == 0) return join(uint32_t{});
  alignment % 2 == 0 ? join(uint16_t{}) : join(uint8_t{});
}

void FillOutput(const KernelCall& call) {
  Fill(call.stream, call.out[0], call.attrs.As<NewTensorAttrs>().value);
}

const CudaKernel kEmpty("empty", [](const KernelCall&) {});
const CudaKernel kFull("full", FillOutput);
const CudaKernel kFill("fill", FillOutput);
const CudaKernel kArange("arange", Arange);
const CudaKernel kCat("cat", Cat, PackedUse::kPropagates);

}  // namespace

void Copy(Stream& stream, const TensorArg& to, const TensorArg& from) {
  const Axes axes(to.shape, std::array{&to, &from});
  const bool flat = axes.IsFlat(0, to.dtype) && axes.IsFlat(1, from.dtype);
  if (to.dtype == from.dtype) {
    if (!flat) return CopyAs<int64_t>(stream, axes, {BitsOf(to.dtype), BitsOf(to.dtype)});
    if (to.data != from.data) stream.CopyBytes(to.data, from.data, axes.count * SizeOf(to.dtype));
    return;
  }
  const Cast cast{to.dtype, from.dtype};
  if (flat && axes.count % kQuad == 0 && MovesInQuads(to.data, to.dtype) &&
      MovesInQuads(from.data, from.dtype)) {
    return Launch(stream, Grid::For(stream, axes.count / kQuad), CastQuads, to.data, from.data,
                  cast, axes.count / kQuad);
  }
  VisitComputeType(from.dtype, [&]<class T>(T) { CopyAs<T>(stream, axes, cast); });
}

void Fill(Stream& stream, const TensorArg& to, const Scalar& value) {
  int64_t bits = 0;
  value.Store(&bits, to.dtype);
  const Axes axes(to.shape, std::array{&to});
  if (bits == 0 && axes.count > 0 && axes.IsFlat(0, to.dtype)) {
    return Check(
        cudaMemsetAsync(to.data, 0, axes.count * SizeOf(to.dtype), CudaStream::Of(stream).handle()),
        "fill memory");
  }
  ForEachWalk<1>(axes, [&](const Walk<1>& walk) {
    Launch(stream, Grid::For(stream, walk.count), FillWalked, walk, BitsOf(to.dtype), bits);
  });
}

}  // namespace oneflow::cuda
