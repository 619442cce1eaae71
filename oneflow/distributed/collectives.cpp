#include <algorithm>
#include <numeric>

#include "oneflow/dispatch/inference.h"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/staging.h"
#include "oneflow/distributed/joining.h"
#include "oneflow/distributed/session.h"
#include "oneflow/ops/copy.h"

namespace oneflow::distributed {
namespace {

using Kind = Collective::Kind;

constinit thread_local bool collectives_in_line = false;
constinit std::atomic<int64_t> calls_so_far{0};
constinit std::atomic<int64_t> bytes_so_far{0};

// Lists: counts, receive counts, the label's characters.
struct CollectiveAttrs {
  Word<Kind> kind;
  GroupId group;
  Word<ReduceOp> op;
  int64_t root;
  double timeout;  // 0: the group's.
  Word<bool> in_line;
};

// List: the shape to receive.
struct MessageAttrs {
  Route route;
  Word<DType> dtype;
  Word<Device> device;
};

Attrs Pack(const Collective& call) {
  const double timeout = call.timeout.value_or(Seconds()).count();
  return Attrs(
      CollectiveAttrs{call.kind, call.group, call.op, call.root, timeout, collectives_in_line},
      call.counts, call.receive_counts, Dims(call.label.begin(), call.label.end()));
}

Collective Unpack(const Attrs& attrs) {
  const auto fields = attrs.As<CollectiveAttrs>();
  const Dims label = attrs.List(2);
  Collective call{fields.kind,
                  fields.group,
                  fields.op,
                  fields.root,
                  attrs.List(0),
                  attrs.List(1),
                  {label.begin(), label.end()}};
  if (fields.timeout > 0) call.timeout = Seconds(fields.timeout);
  return call;
}

void RequireLocal(Device device) {
  Require(!device.is_global(), "expected a local tensor, but got a global one. Use to_local()");
}

int64_t Total(const Dims& counts, const Group& group) {
  Require<kValueError>(counts.size() == group.ranks.size() && std::ranges::min(counts) >= 0,
                       "expected a size of 0 or more for each of the group's ", group.ranks.size(),
                       " ranks, but got ", counts);
  return std::accumulate(counts.begin(), counts.end(), int64_t{0}, CheckedAdd);
}

void RequireReducible(ReduceOp op, DType dtype) {
  Require(op < ReduceOp::kBitAnd || !IsFloating(dtype),
          "a bitwise reduction needs integers or bools, but got ", dtype);
  Require(op != ReduceOp::kAverage || dtype != DType::kBool, "bools cannot be averaged");
}

void InferCollective(InferContext& context) {
  const Collective call = Unpack(context.attrs);
  const Tensor& input = context.inputs[0];
  const Group& group = FindGroup(call.group);
  const int64_t member = group.Member();
  RequireReducible(call.op, input.dtype());
  Require(call.kind != Kind::kBarrier || (input.numel() == 0 && input.device().is_cpu()),
          "a barrier takes an empty CPU tensor");
  Require<kValueError>(call.root >= 0 && call.root < group.ranks.ssize(), "the group has ",
                       group.ranks.size(), " members, and so no member ", call.root);
  if (call.kind == Kind::kAllReduce || call.kind == Kind::kBroadcast || call.kind == Kind::kBarrier)
    return context.Output(input.shape(), input.dtype());
  const int64_t total = Total(call.counts, group);
  const int64_t own = call.counts[member];
  const int64_t given = call.kind == Kind::kAllGather ? own : total;
  Require<kValueError>(input.numel() == given, "expected an input of ", given,
                       " elements, but it has shape ", input.shape());
  int64_t length = call.kind == Kind::kAllGather ? total : own;
  if (call.kind == Kind::kAllToAll) {
    length = Total(call.receive_counts, group);
    Require<kValueError>(call.receive_counts[member] == own, "this rank sends itself ", own,
                         " elements, but expects ", call.receive_counts[member]);
  }
  context.Output({length}, input.dtype());
}

void Count(int64_t elements, DType dtype) {
  ++calls_so_far;
  bytes_so_far += elements * SizeOf(dtype);
}

int64_t ElementsSent(const Collective& call, const Group& group, int64_t in, int64_t out) {
  const int64_t size = group.ranks.ssize();
  const int64_t member = group.Member();
  switch (call.kind) {
    case Kind::kAllReduce:
    case Kind::kBarrier:
      return 2 * in * (size - 1) / size;
    case Kind::kBroadcast:
      return (member + 1) % size == call.root ? 0 : in;
    case Kind::kAllGather:
      return out - call.counts[(member + 1) % size];
    default:
      return in - call.counts[member];
  }
}

// Readies a collective of several members, without the host lock.
std::shared_ptr<Session> Prepare(Collective& call, const Group& group, const TensorArg& in,
                                 const TensorArg& out) {
  std::shared_ptr<Session> session = JoinedSession();
  if (!call.timeout) call.timeout = session->TimeoutOf(group);
  Count(ElementsSent(call, group, in.numel(), out.numel()), in.dtype);
  return session;
}

// The copy kernel is never given nothing to do.
Staged DenseInput(Stream& stream, const TensorArg& arg, bool copy) {
  if (arg.numel() == 0) return Staged::Scratch(stream, arg.shape, arg.dtype);
  return copy ? Staged::Snapshot(stream, arg) : Staged::Input(stream, arg, arg.dtype);
}

void RunCollective(const KernelCall& kernel) {
  Collective call = Unpack(kernel.attrs);
  const Group& group = FindGroup(call.group);
  Stream& stream = kernel.stream;
  const bool is_shuffled = call.kind == Kind::kAllToAll && kernel.in[0].data == kernel.out[0].data;
  const Staged from = DenseInput(stream, kernel.in[0], is_shuffled);
  const Staged to = Staged::Output(stream, kernel.out[0], kernel.out[0].dtype);
  const TensorArg& in = from.arg();
  const TensorArg& out = to.arg();
  if (group.ranks.size() > 1) {
    const std::shared_ptr<Session> session = Prepare(call, group, in, out);
    session->Connections(group).Run(call, stream, in, out,
                                    kernel.attrs.As<CollectiveAttrs>().in_line);
  } else if (out.data != in.data) {
    stream.CopyBytes(out.data, in.data, std::ssize(BytesOf(in)));
  }
  if (out.numel() > 0) to.Commit();
}

void RequireRoute(const Route& route, bool any_will_do) {
  const Group& group = FindGroup(route.group);
  const int64_t rank = group.ranks[group.Member()];
  const bool is_member = std::ranges::count(group.ranks, route.peer) > 0;
  Require<kValueError>((is_member && route.peer != rank) ||
                           (any_will_do && route.peer == -1 && group.ranks.size() > 1),
                       "rank ", rank, " needs another rank of the group ", group.ranks,
                       ", but got ", route.peer);
}

// These two run without the host lock.
std::shared_ptr<Work> SendCopy(Stream& stream, const TensorArg& arg, const Route& route) {
  const std::shared_ptr<Session> session = JoinedSession();
  const Staged copy = DenseInput(stream, arg, true);
  Count(arg.numel(), arg.dtype);
  return session->mailbox().Send(
      route, {copy.arg(), copy.buffer(), session->TimeoutOf(FindGroup(route.group))});
}

std::shared_ptr<Work> ReceiveInto(Session& session, const TensorArg& arg, Ref<Buffer> memory,
                                  const Route& route) {
  Count(0, arg.dtype);
  return session.mailbox().Receive(
      route, {arg, std::move(memory), session.TimeoutOf(FindGroup(route.group))});
}

void RunSend(const KernelCall& kernel) {
  SendCopy(kernel.stream, kernel.in[0], kernel.attrs.As<MessageAttrs>().route);
}

void RunReceive(const KernelCall& kernel) {
  const std::shared_ptr<Session> session = JoinedSession();
  const Staged to = Staged::Output(kernel.stream, kernel.out[0], kernel.out[0].dtype);
  const auto work = ReceiveInto(*session, to.arg(), {}, kernel.attrs.As<MessageAttrs>().route);
  try {
    work->Wait();
  } catch (...) {
    session->mailbox().Abandon(work);
    throw;
  }
  if (to.arg().numel() > 0) to.Commit();
}

// In the order of Collective::Kind.
const OpExpr kCollectives[] = {
    {.name = "all_reduce", .infer = InferCollective, .communicates = true},
    {.name = "broadcast", .infer = InferCollective, .communicates = true},
    {.name = "all_gather", .infer = InferCollective, .communicates = true},
    {.name = "reduce_scatter", .infer = InferCollective, .communicates = true},
    {.name = "all_to_all", .infer = InferCollective, .communicates = true},
    {.name = "barrier", .infer = InferCollective, .communicates = true},
};

const OpExpr kSend{
    .name = "send",
    .infer =
        [](InferContext& context) { RequireRoute(context.attrs.As<MessageAttrs>().route, false); },
    .communicates = true,
};

const OpExpr kReceive{
    .name = "receive",
    .infer =
        [](InferContext& context) {
          const auto attrs = context.attrs.As<MessageAttrs>();
          RequireRoute(attrs.route, true);
          context.device = attrs.device;
          context.Output(context.attrs.List(), attrs.dtype);
        },
    .communicates = true,
};

// The kernels reach a device only through its stream and communicator, and so serve all.
[[maybe_unused]] const bool kRegistered = [] {
  for (const DeviceType type : {DeviceType::kCpu, DeviceType::kCuda}) {
    const auto slot = static_cast<int>(type);
    for (const OpExpr& op : kCollectives) (*op.kernels)[slot] = {RunCollective};
    (*kSend.kernels)[slot] = {RunSend};
    (*kReceive.kernels)[slot] = {RunReceive};
  }
  return true;
}();

TensorArg ArgOf(const Tensor& tensor) {
  return {tensor.data(),  tensor.shape(), tensor.strides(), tensor.dtype(), true, 0,
          tensor.device()};
}

// Checks a call as an op's is checked, and notes its write.
void InferInBackground(const OpCall& call) {
  if (Tracing()) FailTracing("communication in the background cannot be traced");
  for (const Tensor& input : call.inputs) RequireLocal(input.device());
  if (call.dest) {
    RequireLocal(call.dest->device());
    Require<kValueError>(call.dest->is_contiguous(), "the output must be contiguous");
  }
  TensorList outputs;
  InferCall(call, outputs, Tensor::Allocate);
}

GroupId World() {
  Dims ranks(WorldSize());
  std::iota(ranks.begin(), ranks.end(), 0);
  return GroupOf(ranks);
}

}  // namespace

Tensor Run(const Collective& collective, const Tensor& input, const Tensor* dest) {
  RequireLocal(input.device());
  if (dest) {
    RequireLocal(dest->device());
    Require<kTypeError>(dest->dtype() == input.dtype(), "expected an output of ", input.dtype());
  }
  const GradModeScope no_grad(false);
  return Apply(kCollectives[static_cast<int>(collective.kind)], {input}, Pack(collective), dest);
}

std::shared_ptr<Work> Start(const Collective& collective, const Tensor& input, const Tensor& dest) {
  const GradModeScope no_grad(false);
  const Kind kind = collective.kind;
  InferInBackground({kCollectives[static_cast<int>(kind)], {input}, Pack(collective), &dest});
  Require<kTypeError>(dest.dtype() == input.dtype(), "expected an output of ", input.dtype());
  const Group& group = FindGroup(collective.group);
  if (group.ranks.size() == 1 || dest.device().is_meta()) {
    Run(collective, input, &dest);
    auto work = std::make_shared<Work>();
    work->Complete({});
    return work;
  }
  const bool in_place = input.is(dest) && kind != Kind::kAllToAll;
  const Tensor source = in_place || &input.storage() != &dest.storage()
                            ? ops::Contiguous(input)
                            : ops::Clone(input, MemoryFormat::kContiguous);
  const TensorArg in = ArgOf(source);
  const TensorArg out = ArgOf(dest);
  std::array memory{source.storage().buffer(), dest.storage().buffer()};
  Collective call = collective;
  const HostUnlock unlock;
  const std::shared_ptr<Session> session = Prepare(call, group, in, out);
  return session->Connections(group).Start(call, CurrentStream(in.device), in, out,
                                           std::move(memory));
}

void Send(const Tensor& input, const Route& route) {
  RequireLocal(input.device());
  const GradModeScope no_grad(false);
  ApplyAll({kSend, {input}, Attrs(MessageAttrs{route})});
}

Tensor Receive(const Dims& shape, DType dtype, Device device, const Route& route) {
  RequireLocal(device);
  CheckedNumel(shape);
  return Apply(kReceive, {}, Attrs(MessageAttrs{route, dtype, ResolveDevice(device)}, shape));
}

std::shared_ptr<Work> StartSend(const Tensor& input, const Route& route) {
  InferInBackground({kSend, {input}, Attrs(MessageAttrs{route})});
  const TensorArg arg = ArgOf(input);
  const Ref<Buffer> pinned = input.storage().buffer();
  Stream& stream = CurrentStream(arg.device);
  if (pinned) pinned->NoteUse(stream);
  const HostUnlock unlock;
  const StreamThreadScope scope(stream);
  return SendCopy(stream, arg, route);
}

std::shared_ptr<Work> StartReceive(const Tensor& dest, const Route& route) {
  InferInBackground(
      {kReceive, {}, Attrs(MessageAttrs{route, dest.dtype(), dest.device()}, dest.shape()), &dest});
  const TensorArg arg = ArgOf(dest);
  Ref<Buffer> memory = dest.storage().buffer();
  const HostUnlock unlock;
  return ReceiveInto(*JoinedSession(), arg, std::move(memory), route);
}

void AbandonReceive(const std::shared_ptr<Work>& work) {
  if (!work->is_complete()) JoinedSession()->mailbox().Abandon(work);
}

Tensor AllReduce(const Tensor& input, GroupId group, ReduceOp op) {
  return Run({Kind::kAllReduce, group, op}, input);
}

Tensor Broadcast(const Tensor& input, GroupId group, int64_t root) {
  return Run({.kind = Kind::kBroadcast, .group = group, .root = root}, input);
}

Tensor AllGather(const Tensor& input, GroupId group, const Dims& counts) {
  return Run({.kind = Kind::kAllGather, .group = group, .counts = counts}, input);
}

Tensor ReduceScatter(const Tensor& input, GroupId group, const Dims& counts, ReduceOp op) {
  return Run({.kind = Kind::kReduceScatter, .group = group, .op = op, .counts = counts}, input);
}

Tensor AllToAll(const Tensor& input, GroupId group, const Dims& send_counts,
                const Dims& receive_counts) {
  return Run({Kind::kAllToAll, group, ReduceOp::kSum, 0, send_counts, receive_counts}, input);
}

void Send(const Tensor& input, int64_t to_rank) { Send(input, Route{World(), to_rank}); }

Tensor Receive(const Dims& shape, DType dtype, Device device, int64_t from_rank) {
  return Receive(shape, dtype, device, Route{World(), from_rank});
}

InlineCollectivesScope::InlineCollectivesScope(bool in_line)
    : previous_(std::exchange(collectives_in_line, in_line)) {}

InlineCollectivesScope::~InlineCollectivesScope() { collectives_in_line = previous_; }

Traffic TrafficSoFar() { return {calls_so_far, bytes_so_far}; }

}  // namespace oneflow::distributed
