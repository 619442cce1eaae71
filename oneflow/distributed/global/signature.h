#pragma once

#include <memory>
#include <vector>

#include "oneflow/distributed/global/rules.h"

namespace oneflow::global {

// One way to run an op on pieces along one axis of a mesh: an sbp for each input, then each output.
using AxisSignature = Dims;
// The same for a whole mesh.
using Signature = std::vector<NdSbp>;

// All that the labels allow on this placement. The first is all broadcast.
std::vector<AxisSignature> LegalSignatures(const Labels& labels, const Placement& placement);

// The signature that sends the fewest bytes, given how the operands lie now. Every rank chooses the
// same. With `adopts`, the destination takes any layout.
std::shared_ptr<const Signature> ChooseSignature(const OpCall& call, TensorSpan outputs,
                                                 const Placement& placement, bool adopts);

// For tests: has each op take the legal signature of this number, counting round; -1 ends that.
// Returns the most that one op has had since the last call.
int64_t ForceSignature(int64_t number);

inline bool IsGlobal(const Tensor& tensor) { return tensor && tensor.device().is_global(); }

}  // namespace oneflow::global
