#pragma once

#include "oneflow/backends/cuda/elements.cuh"
#include "oneflow/backends/cuda/launch.cuh"

// Dense tensors as kernels index them: by element or by quad, with positions of any size.
namespace oneflow::cuda {

// Takes the slow way only for numbers of 2^31 and more.
struct WideDivisor {
  WideDivisor() = default;
  explicit WideDivisor(int64_t divisor)
      : value(divisor), narrow(static_cast<uint32_t>(std::clamp<int64_t>(divisor, 1, INT32_MAX))) {}
  __device__ int64_t Quotient(int64_t number) const {
    if ((number | value) >> 31 == 0) return narrow.Quotient(static_cast<uint32_t>(number));
    return number / value;
  }
  // Leaves the quotient in `number`, and returns the remainder.
  __device__ int64_t Split(int64_t& number) const {
    const int64_t whole = number;
    number = Quotient(whole);
    return whole - number * value;
  }

  int64_t value;
  Divisor narrow;
};

// An item is kWidth elements: one, or a quad. An absent argument has no data.
struct Array {
  template <class T, int kWidth>
  using Raw = std::conditional_t<kWidth == 1, T, RawQuad>;

  Array() = default;
  Array(const TensorArg& arg)
      : data(arg.as<char>()), size(static_cast<int>(SizeOf(arg.dtype))), dtype(arg.dtype) {}
  Array(const Staged& staged) : Array(staged.arg()) {}

  bool MovesInQuads() const { return !data || cuda::MovesInQuads(data, dtype); }
  __host__ __device__ explicit operator bool() const { return data != nullptr; }

  template <class T>
  __device__ T Element(int64_t index) const {
    return Load<T>(data + index * size, dtype);
  }
  template <class T>
  __device__ void SetElement(int64_t index, T value) const {
    Store(data + index * size, dtype, value);
  }

  // See RawQuad for why these are two steps.
  template <class T, int kWidth>
  __device__ Raw<T, kWidth> Fetch(int64_t item) const {
    if constexpr (kWidth == 1) {
      return Element<T>(item);
    } else {
      return RawQuad::Fetch(data, dtype, item);
    }
  }
  __device__ Quad Decode(const RawQuad& raw) const { return raw.Decode(dtype); }
  template <class T>
  __device__ Pack<T, 1> Decode(T raw) const {
    return {{raw}};
  }

  template <class T, int kWidth>
  __device__ Pack<T, kWidth> Get(int64_t item) const {
    return Decode(Fetch<T, kWidth>(item));
  }
  template <class T, int kWidth>
  __device__ void Set(int64_t item, const Pack<T, kWidth>& values) const {
    if constexpr (kWidth == 1) {
      SetElement(item, values.at[0]);
    } else {
      StoreQuad(data, dtype, item, values);
    }
  }

  char* data;
  int size;
  DType dtype;
};

// Calls `visit(Pack<T, kWidth>{})` with the items in which `dtype` is computed: quads if it is
// float32 or half, if runs of `run` elements divide into them, and if all the arrays allow it.
void VisitFloatItems(DType dtype, int64_t run, std::initializer_list<Array> arrays,
                     const auto& visit) {
  if (ComputeType(dtype) != DType::kFloat32) return visit(Pack<double, 1>{});
  if (run % kQuad == 0 && std::ranges::all_of(arrays, &Array::MovesInQuads)) return visit(Quad{});
  visit(Pack<float, 1>{});
}

// Row-major, in the argument's own dtype.
inline Staged DenseInput(Stream& stream, const TensorArg& arg) {
  return Staged::Input(stream, arg, arg.dtype);
}
inline Staged DenseOutput(Stream& stream, const TensorArg& arg) {
  return Staged::Output(stream, arg, arg.dtype);
}

// The rows along one dimension of a row-major tensor.
struct Rows {
  Rows(const Dims& shape, int64_t dim) : length(shape.empty() ? 1 : shape[dim]) {
    int64_t after = 1;
    for (int64_t d = 0; d < shape.ssize(); ++d) {
      if (d != dim) count *= shape[d];
      if (d > dim) after *= shape[d];
    }
    step = WideDivisor(after);
  }

  // What VisitFloatItems takes as the run.
  int64_t run() const { return adjacent() ? length : 1; }
  bool adjacent() const { return step.value == 1; }
  Rows InItemsOf(int width) const {
    Rows rows = *this;
    rows.length /= width;
    return rows;
  }

  struct Row {
    __device__ int64_t operator[](int64_t position) const { return start + position * step; }

    int64_t start;
    int64_t step;
    int64_t length;  // 0 for a row past the last.
  };
  __device__ Row operator[](int64_t row) const {
    int64_t outer = row;
    const int64_t inner = step.Split(outer);
    return {outer * length * step.value + inner, step.value, row < count ? length : 0};
  }

  int64_t count = 1;
  int64_t length;
  WideDivisor step;
};

}  // namespace oneflow::cuda
