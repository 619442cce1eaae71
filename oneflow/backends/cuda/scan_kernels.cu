#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/building_blocks.h"
#include "oneflow/backends/cuda/teams.cuh"
#include "oneflow/dispatch/op_attrs.h"

// Not CUB's scan, whose floating-point sums depend on scheduling.
namespace oneflow::cuda {
namespace {

// How many neighbours in a row one thread takes at a time.
constexpr int kRun = 4;
constexpr int kMostParts = 1024;

// T is double, or for integers uint64_t, in which overflow wraps.
template <class T>
struct Scan {
  using Element = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  __device__ int64_t Place(const Rows::Row& row, int64_t position) const {
    return row[reverse ? row.length - 1 - position : position];
  }
  __device__ T Get(const Rows::Row& row, int64_t position) const {
    return static_cast<T>(in.Element<Element>(Place(row, position)));
  }
  // The positions of this block's part.
  __device__ int64_t Begin() const { return blockIdx.y * part_length; }
  __device__ int64_t End(int64_t length) const { return min(Begin() + part_length, length); }

  Array out;
  Array in;
  Rows rows;
  int64_t part_length;
  bool reverse;
  T* part_sums;  // [row][part], if there are several parts.
};

template <class T>
__global__ void SumParts(Scan<T> scan, Teams teams) {
  for (int64_t first = teams.FirstRow(); first < scan.rows.count; first += teams.RowStep()) {
    const int64_t index = first + teams.team();
    const Rows::Row row = scan.rows[index];
    T sum = 0;
    for (int64_t i = scan.Begin() + teams.member(); i < scan.End(row.length); i += teams.members())
      sum += scan.Get(row, i);
    sum = teams.Sum(sum);
    if (row.length > 0 && teams.member() == 0) scan.part_sums[index * gridDim.y + blockIdx.y] = sum;
  }
}

template <class T>
__global__ void ScanParts(Scan<T> scan, Teams teams) {
  for (int64_t first = teams.FirstRow(); first < scan.rows.count; first += teams.RowStep()) {
    const int64_t index = first + teams.team();
    const Rows::Row row = scan.rows[index];
    T carried = 0;
    if (blockIdx.y > 0) {
      for (int64_t i = teams.member(); i < blockIdx.y && row.length > 0; i += teams.members())
        carried += scan.part_sums[index * gridDim.y + i];
      carried = teams.Sum(carried);
    }
    const int64_t end = scan.End(row.length);
    for (int64_t tile = scan.Begin(); tile < scan.End(scan.rows.length);
         tile += kRun * teams.members()) {
      const int64_t own = tile + kRun * teams.member();
      T sums[kRun];
      T total = 0;
#pragma unroll
      for (int k = 0; k < kRun; ++k) sums[k] = total += own + k < end ? scan.Get(row, own + k) : 0;
      const T before = carried + teams.Before(total);
      carried += total;
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        if (own + k >= end) break;
        scan.out.SetElement(scan.Place(row, own + k),
                            static_cast<typename Scan<T>::Element>(before + sums[k]));
      }
    }
  }
}

struct Shape {
  int64_t sizes[kMaxRank];
  int rank;
};

// `counts` holds how many elements of the mask are true, up to and with each.
__global__ void PlaceCoordinates(int64_t* out, int64_t room, const int64_t* counts, int64_t numel,
                                 const __grid_constant__ Shape shape) {
  for (int64_t i = FirstItem(); i < numel; i += ItemStep()) {
    const int64_t place = i == 0 ? 0 : counts[i - 1];
    if (counts[i] == place || place >= room) continue;
    int64_t rest = i;
    for (int dim = shape.rank - 1; dim >= 0; --dim) {
      out[place * shape.rank + dim] = rest % shape.sizes[dim];
      rest /= shape.sizes[dim];
    }
  }
}

void Nonzero(const KernelCall& call) {
  Stream& stream = call.stream;
  const Staged mask = Staged::Input(stream, call.in[0], DType::kBool);
  const int64_t numel = call.in[0].numel();
  const Staged counts = Staged::Scratch(stream, {numel}, DType::kInt64);
  const TensorArg flat{mask.arg().data, {numel}, {1}, DType::kBool, true, 0, stream.device()};
  CumsumInto(stream, counts.arg(), flat, 0, false);
  Shape shape{{}, static_cast<int>(call.in[0].rank())};
  std::ranges::copy(call.in[0].shape, shape.sizes);
  Launch(stream, Grid::For(stream, numel), PlaceCoordinates, call.out[0].as<int64_t>(),
         call.out[0].shape[0], counts.as<int64_t>(), numel, shape);
}

void Cumsum(const KernelCall& call) {
  const auto attrs = call.attrs.As<AlongAttrs>();
  CumsumInto(call.stream, call.out[0], call.in[0], attrs.dim, attrs.reverse);
}

const CudaKernel kCumsum("cumsum", Cumsum);
const CudaKernel kNonzero("nonzero", Nonzero);

}  // namespace

void CumsumInto(Stream& stream, const TensorArg& out, const TensorArg& in, int64_t dim,
                bool reverse) {
  const Staged values = DenseInput(stream, in);
  const Staged sums = DenseOutput(stream, out);
  const Rows rows(in.shape, dim);
  const Teams teams(rows.count, rows.length, rows.adjacent());
  const int parts = teams.Parts(stream, rows.count, rows.length, kMostParts);
  const Staged part_sums =
      parts > 1 ? Staged::Scratch(stream, {rows.count, parts}, DType::kInt64) : Staged();
  const auto launch = [&]<class T>(T) {
    const Scan<T> scan{sums, values, rows, CeilDiv(rows.length, parts), reverse, part_sums.as<T>()};
    const Grid grid = teams.GridFor<T>(stream, rows.count, parts);
    if (parts > 1) Launch(stream, grid, SumParts<T>, scan, teams);
    Launch(stream, grid, ScanParts<T>, scan, teams);
  };
  IsFloating(out.dtype) ? launch(double{}) : launch(uint64_t{});
  sums.Commit();
}

}  // namespace oneflow::cuda
