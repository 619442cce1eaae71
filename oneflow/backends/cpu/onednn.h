#pragma once

#include <oneapi/dnnl/dnnl.hpp>

// The differences between oneDNN 2 and 3, and its process-wide objects.
namespace oneflow::cpu::onednn {

// The first call also caps oneDNN's instruction set at ours, so it must precede any other use.
const dnnl::engine& Engine();
dnnl::stream& ThreadStream();

void RequireSuccess(dnnl_status_t status);

inline void AppendEltwise(dnnl::post_ops& ops, dnnl::algorithm algorithm, float alpha) {
#if DNNL_VERSION_MAJOR >= 3
  ops.append_eltwise(algorithm, alpha, 0);
#else
  ops.append_eltwise(1, algorithm, alpha, 0);
#endif
}

// Describes a primitive of type `Primitive`. It is empty if oneDNN has no implementation. `hint` is
// the forward description for a backward primitive, and otherwise left out.
template <class Primitive, class... Hint>
auto Describer(const dnnl::primitive_attr& attr, const Hint&... hint) {
  return [&](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(Engine(), arguments..., hint..., attr, true);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attr,
                                              Engine(), hint..., true);
#endif
  };
}

}  // namespace oneflow::cpu::onednn
