#pragma once

#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/op_attrs.h"

namespace oneflow::cpu {

// Stages the arguments with the op's dimension innermost, and calls `body(out, first input, last
// input, length)` for each row.
template <class Out, class T>
void ForEachRow(const KernelCall& call, FunctionRef<void(Out*, const T*, const T*, int64_t)> body) {
  const int64_t dim = call.attrs.As<AlongAttrs>().dim;
  const auto stage = [&](const TensorArg& arg) {
    return Staged::Input(call.stream, arg, kDTypeOf<T>, Layout::DimLast(arg.shape, dim));
  };
  const auto length_of = [&](const TensorArg& arg) { return arg.rank() == 0 ? 1 : arg.shape[dim]; };
  const Staged first = stage(call.in[0]);
  const Staged last = call.in.size() > 1 ? stage(call.in[1]) : first;
  const Staged out = Staged::Output(call.stream, call.out[0], kDTypeOf<Out>,
                                    Layout::DimLast(call.out[0].shape, dim));
  const int64_t length = length_of(call.in[0]);
  const int64_t out_length = length_of(call.out[0]);
  ParallelFor(call.in[0].numel() / length, GrainFor(4 * length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      body(out.as<Out>() + row * out_length, first.as<T>() + row * length,
           last.as<T>() + row * length, length);
    }
  });
  out.Commit();
}

}  // namespace oneflow::cpu
