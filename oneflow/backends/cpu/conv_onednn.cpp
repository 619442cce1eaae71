#include <algorithm>

#include "oneflow/backends/cpu/conv.h"
#include "oneflow/backends/cpu/onednn.h"
#include "oneflow/backends/cpu/parallel.h"
#include "oneflow/backends/cpu/relu.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/base/logging.h"
#include "oneflow/base/plan_cache.h"

namespace oneflow::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr std::array kRoles = {kConvInput, kConvWeight, kConvOutput};
constexpr size_t kCachedPlans = 1024;
constexpr int64_t kCachedElements = 1 << 20;

// The layouts in which our side holds a tensor while oneDNN works on it.
enum class Form : uint8_t { kPlain, kChannelsLast, kPacked };
using Forms = std::array<Form, 3>;

Form FormOf(const TensorArg& arg, ConvRole role) {
  const Planes planes = Planes::Of(arg);
  if (planes.packed) return role == kConvWeight ? Form::kPlain : Form::kPacked;
  return planes.lanes == 1 || IsContiguous(arg.shape, arg.strides) ? Form::kPlain
                                                                   : Form::kChannelsLast;
}

Layout LayoutOf(const TensorArg& arg, Form form) {
  if (form == Form::kChannelsLast) return Layout::DimLast(arg.shape, 1);
  return {ContiguousStrides(arg.shape), form == Form::kPacked ? arg.block : 0};
}

Tag PackedTag() { return ChannelBlock() == 16 ? Tag::nChw16c : Tag::nChw8c; }

Desc Describe(const ConvProblem& problem, ConvRole role, Tag tag) {
  const Dims& shape = problem.tensors[role]->shape;
  dnnl::memory::dims dims(shape.begin(), shape.end());
  if (role == kConvWeight && problem.attrs.groups > 1) {
    dims[0] /= problem.attrs.groups;
    dims.insert(dims.begin(), problem.attrs.groups);
    if (tag != Tag::any) tag = tag == Tag::nchw ? Tag::goihw : Tag::gohwi;
  }
  return {dims, kFloat, tag};
}

Desc Describe(const ConvProblem& problem, ConvRole role, Form form) {
  if (form == Form::kPacked) return Describe(problem, role, PackedTag());
  return Describe(problem, role, form == Form::kPlain ? Tag::nchw : Tag::nhwc);
}

// A primitive, with the reorders between our layouts and those that it wants.
struct Plan {
  dnnl::primitive primitive;
  Desc bias;
  Desc scratchpad;
  std::array<Desc, 3> ours;
  std::array<Desc, 3> wanted;
  std::array<dnnl::reorder, 3> reorders;  // Empty where the two agree.
  dnnl::reorder addend_reorder;           // The reverse of the output's.
  // The weight's reorder is the commonest one, which ReorderFilters does faster than oneDNN.
  bool blocked_filters = false;
};

// oneDNN's ReLU turns NaN into 0, which would hide a diverged model. Its ELU with a factor of 0
// does not, but is slower than a pass of our own over an output that is still in cache.
bool RectifiesInside(const ConvProblem& problem) {
  return problem.relu && problem.tensors[kConvOutput]->numel() > kCachedElements;
}

// Empty if oneDNN has no implementation with these activation layouts.
dnnl::primitive_desc DescribePrimitive(const ConvProblem& problem, Tag input_tag, Tag output_tag,
                                       const Desc& bias) {
  const ConvAttrs& attrs = problem.attrs;
  const Desc input = Describe(problem, kConvInput, input_tag);
  const Desc weight = Describe(problem, kConvWeight, Tag::any);
  const Desc output = Describe(problem, kConvOutput, output_tag);
  const dnnl::memory::dims stride{attrs.stride[0], attrs.stride[1]};
  const dnnl::memory::dims gaps{attrs.dilation[0] - 1, attrs.dilation[1] - 1};
  const dnnl::memory::dims padding{attrs.padding[0], attrs.padding[1]};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attr;
  // With a scratchpad of its own, a primitive could not run on two threads at once.
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::post_ops epilogue;
  if (problem.addend) epilogue.append_sum();
  if (RectifiesInside(problem)) onednn::AppendEltwise(epilogue, dnnl::algorithm::eltwise_elu, 0);
  attr.set_post_ops(epilogue);

  auto forward = onednn::Describer<dnnl::convolution_forward>(attr)(
      problem.fused ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      kDirect, input, weight, bias, output, stride, gaps, padding, padding);
  if (problem.computed == kConvOutput || !forward) return {std::move(forward)};
  if (problem.computed == kConvInput) {
    return onednn::Describer<dnnl::convolution_backward_data>(attr, forward)(
        kDirect, input, weight, output, stride, gaps, padding, padding);
  }
  return onednn::Describer<dnnl::convolution_backward_weights>(attr, forward)(
      kDirect, input, weight, output, stride, gaps, padding, padding);
}

// oneDNN's fast kernels need both activations in one family of layouts, so each family is offered
// whole, best first, whatever layouts the tensors are in.
dnnl::primitive_desc ChoosePrimitive(const ConvProblem& problem, const Desc& bias) {
  SmallVector<std::pair<Tag, Tag>, 3> offers;
  if (ChannelBlock() > 0 && problem.attrs.format == MemoryFormat::kContiguous) {
    // A first layer's few channels are read as they are, where padding would multiply the work.
    if (problem.tensors[kConvInput]->shape[1] <= 3) offers.push_back({Tag::nchw, PackedTag()});
    offers.push_back({PackedTag(), PackedTag()});
  }
  offers.push_back({Tag::nhwc, Tag::nhwc});
  for (const auto& [input_tag, output_tag] : offers) {
    dnnl::primitive_desc offered = DescribePrimitive(problem, input_tag, output_tag, bias);
    if (offered && !std::string_view(offered.impl_info_str()).starts_with("ref")) return offered;
  }
  return {};
}

// The argument number of each role, for each direction.
int ArgumentOf(ConvRole role, ConvRole computed) {
  if (role == kConvInput) return computed == kConvInput ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
  if (role == kConvWeight)
    return computed == kConvWeight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
  return computed == kConvOutput ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
}

std::shared_ptr<const Plan> MakePlan(const ConvProblem& problem, const Forms& forms) {
  auto plan = std::make_shared<Plan>();
  if (problem.bias.present) plan->bias = Desc({problem.bias.shape[0]}, kFloat, Tag::a);
  const dnnl::primitive_desc chosen = ChoosePrimitive(problem, plan->bias);
  LogVerbose(1,
             {"convolution of ", problem.tensors[kConvInput]->shape, " and ",
              problem.tensors[kConvWeight]->shape, ", computing tensor ",
              static_cast<int>(problem.computed), ": ", chosen ? chosen.impl_info_str() : "gemm"});
  if (!chosen) return nullptr;
  plan->primitive = dnnl::primitive(chosen);
  plan->scratchpad = chosen.scratchpad_desc();
  const dnnl::engine& engine = onednn::Engine();
  for (const ConvRole role : kRoles) {
    const Desc& ours = plan->ours[role] = Describe(problem, role, forms[role]);
    const Desc& wanted = plan->wanted[role] =
        chosen.query_md(dnnl::query::exec_arg_md, ArgumentOf(role, problem.computed));
    if (ours == wanted) continue;
    if (role == kConvOutput && problem.addend)
      plan->addend_reorder = dnnl::reorder({engine, ours, engine, wanted});
    const bool inward = role != problem.computed;
    plan->reorders[role] =
        dnnl::reorder({engine, inward ? ours : wanted, engine, inward ? wanted : ours});
  }
  const Dims& weight = problem.tensors[kConvWeight]->shape;
  const int block = ChannelBlock();
  plan->blocked_filters =
      block > 0 && forms[kConvWeight] == Form::kPlain && problem.attrs.groups == 1 &&
      weight[0] % block == 0 && weight[1] % block == 0 &&
      plan->wanted[kConvWeight] ==
          Describe(problem, kConvWeight, block == 16 ? Tag::OIhw16i16o : Tag::OIhw8i8o);
  return plan;
}

std::shared_ptr<const Plan> FindPlan(const ConvProblem& problem, const Forms& forms) {
  static auto* const cache = new PlanCache<std::vector<int64_t>, Plan>(kCachedPlans);
  const ConvAttrs& attrs = problem.attrs;
  // A primitive divides its work for the thread count at which it was made.
  std::vector<int64_t> key{problem.computed,
                           problem.bias.present,
                           AvailableThreads(),
                           attrs.groups,
                           static_cast<int64_t>(attrs.format.get()),
                           problem.fused,
                           problem.addend != nullptr,
                           problem.relu,
                           problem.packed_weight};
  key.reserve(32);
  for (const Pair& pair : {attrs.stride, attrs.padding, attrs.dilation})
    key.insert(key.end(), pair.begin(), pair.end());
  for (const ConvRole role : kRoles) {
    key.push_back(static_cast<int64_t>(forms[role]));
    key.insert(key.end(), problem.tensors[role]->shape.begin(), problem.tensors[role]->shape.end());
  }
  return cache->Get(key, [&] { return MakePlan(problem, forms); });
}

// oneDNN's generated code keeps offsets within an image in 32 bits, and is little exercised where
// a window can miss the input altogether.
bool IsOrdinary(const ConvProblem& problem) {
  const ConvAttrs& attrs = problem.attrs;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t size = problem.tensors[kConvInput]->shape[2 + axis];
    const int64_t reach =
        attrs.dilation[axis] * (problem.tensors[kConvWeight]->shape[2 + axis] - 1) + 1;
    if (attrs.padding[axis] >= reach || attrs.dilation[axis] > size || attrs.stride[axis] > 1024)
      return false;
  }
  return std::ranges::all_of(problem.tensors, [](const TensorArg* arg) {
    return arg->shape[0] < INT32_MAX &&
           (arg->shape[1] + 16) * arg->shape[2] * arg->shape[3] < int64_t{1} << 29;
  });
}

void ReorderFilters(FilterLoops::Loop loop, void* blocked, const TensorArg& plain) {
  const Dims& shape = plain.shape;
  const int64_t size = ChannelBlock() * shape[1] * shape[2] * shape[3];
  ParallelFor(shape[0] / ChannelBlock(), GrainFor(size), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * size; at < end * size; at += size) {
      loop(static_cast<float*>(blocked) + at, plain.as<float>() + at, shape[1],
           shape[2] * shape[3]);
    }
  });
}

// Moves a tensor between our layout and the one that the primitive wants, whichever way it goes.
void Reorder(const ConvProblem& problem, const Plan& plan, ConvRole role, const TensorArg& ours,
             dnnl::memory& theirs) {
  const bool inward = role != problem.computed;
  if (role == kConvWeight && plan.blocked_filters) {
    ReorderFilters(inward ? ActiveFilterLoops().pack : ActiveFilterLoops().unpack,
                   theirs.get_data_handle(), ours);
    return;
  }
  dnnl::memory plain(plan.ours[role], onednn::Engine(), ours.data);
  plan.reorders[role].execute(onednn::ThreadStream(), inward ? plain : theirs,
                              inward ? theirs : plain);
  onednn::ThreadStream().wait();
}

void Execute(const ConvProblem& problem, const Forms& forms, const Plan& plan) {
  const dnnl::engine& engine = onednn::Engine();
  dnnl::stream& queue = onednn::ThreadStream();
  SmallVector<Ref<Buffer>, 4> temporaries;
  const auto temporary = [&](const Desc& desc) {
    temporaries.push_back(
        problem.stream.allocator().Allocate(static_cast<int64_t>(desc.get_size())));
    return dnnl::memory(desc, engine, temporaries.back()->data());
  };

  std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SCRATCHPAD, temporary(plan.scratchpad)}};
  const Staged bias = Staged::Input(problem.stream, problem.bias, DType::kFloat32);
  if (problem.bias.present)
    arguments[DNNL_ARG_BIAS] = dnnl::memory(plan.bias, engine, bias.arg().data);
  std::array<Staged, 3> staged;
  for (const ConvRole role : kRoles) {
    staged[role] =
        problem.Stage(role, DType::kFloat32, LayoutOf(*problem.tensors[role], forms[role]));
    const bool reorders = plan.reorders[role] && !(role == kConvWeight && problem.packed_weight);
    dnnl::memory& theirs = arguments[ArgumentOf(role, problem.computed)] =
        reorders ? temporary(plan.wanted[role])
                 : dnnl::memory(plan.wanted[role], engine, staged[role].arg().data);
    if (reorders && role != problem.computed)
      Reorder(problem, plan, role, staged[role].arg(), theirs);
  }
  const TensorArg& result = staged[problem.computed].arg();
  dnnl::memory& their_result = arguments[ArgumentOf(problem.computed, problem.computed)];
  // The primitive adds to what it finds in its output.
  if (problem.addend && problem.addend->data != result.data) Copy(result, *problem.addend);
  if (plan.addend_reorder) {
    dnnl::memory addend(plan.ours[kConvOutput], engine, result.data);
    plan.addend_reorder.execute(queue, addend, their_result);
  }
  plan.primitive.execute(queue, arguments);
  queue.wait();
  if (plan.reorders[problem.computed])
    Reorder(problem, plan, problem.computed, result, their_result);
  if (problem.relu && !RectifiesInside(problem)) {
    ParallelFor(result.numel(), kGrainElements, [&](int64_t begin, int64_t end) {
      float* const values = result.as<float>() + begin;
      RunRelu<float, 0>(values, values, values, end - begin);
    });
  }
  staged[problem.computed].Commit();
}

bool CanPackWeight(const Plan& plan, const TensorArg& packed) {
  return plan.reorders[kConvWeight] &&
         plan.wanted[kConvWeight].get_size() <= packed.numel() * sizeof(float);
}

// Returns `use(plan, forms)`, or false if there is no plan.
bool WithPlan(const ConvProblem& problem, FunctionRef<bool(const Plan&, const Forms&)> use) {
  if (!IsOrdinary(problem)) return false;
  Forms forms;
  for (const ConvRole role : kRoles) forms[role] = FormOf(*problem.tensors[role], role);
  try {
    const std::shared_ptr<const Plan> plan = FindPlan(problem, forms);
    return plan && use(*plan, forms);
  } catch (const dnnl::error& error) {
    onednn::RequireSuccess(error.status);
    throw;
  }
}

}  // namespace

bool ConvolveWithOneDnn(const ConvProblem& problem) {
  return WithPlan(problem, [&](const Plan& plan, const Forms& forms) {
    Execute(problem, forms, plan);
    return true;
  });
}

bool OneDnnCanConvolve(const ConvProblem& problem) {
  return WithPlan(problem, [](const Plan&, const Forms&) { return true; });
}

bool OneDnnCanPackWeight(const ConvProblem& problem, const TensorArg& packed) {
  return WithPlan(problem,
                  [&](const Plan& plan, const Forms&) { return CanPackWeight(plan, packed); });
}

void PackWeightForOneDnn(const ConvProblem& problem, const TensorArg& packed) {
  const bool done = WithPlan(problem, [&](const Plan& plan, const Forms& forms) {
    if (!CanPackWeight(plan, packed)) return false;
    const TensorArg& weight = *problem.tensors[kConvWeight];
    const Staged dense = Staged::Input(problem.stream, weight, DType::kFloat32,
                                       LayoutOf(weight, forms[kConvWeight]));
    dnnl::memory theirs(plan.wanted[kConvWeight], onednn::Engine(), packed.data);
    Reorder(problem, plan, kConvWeight, dense.arg(), theirs);
    return true;
  });
  Require(done, "the number of threads changed during the call");
}

}  // namespace oneflow::cpu
