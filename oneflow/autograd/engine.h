#pragma once

#include "oneflow/tensor/tensor.h"

namespace oneflow::autograd {

struct BackwardOptions {
  bool retain_graph = false;
  bool create_graph = false;
  // True: add to `.grad`, of `inputs` or, if there are none, of every leaf. False: return the
  // gradients of `inputs` and leave the `.grad` of leaves alone.
  bool accumulate = true;
  // When returning gradients: give an undefined one for an input that the roots do not depend on.
  bool allow_unused = false;
};

// Runs the backward pass on the calling thread. `root_grads` has one entry for each root; an
// undefined one stands for 1, and needs a root with one element.
std::vector<Tensor> RunBackward(TensorSpan roots, TensorSpan root_grads, TensorSpan inputs,
                                const BackwardOptions& options);

// Whether this thread is inside RunBackward.
bool InBackwardPass();
// Whether it is, and the innermost pass adds to `.grad`.
bool PassAccumulates();
// Inside a pass: has `callback` called when the outermost ends, with whether it has succeeded. Only
// then may the callback raise.
void AtEndOfPass(std::function<void(bool)> callback);

}  // namespace oneflow::autograd
