#include "oneflow/distributed/process_group.h"

#include <algorithm>

#include "oneflow/dispatch/kernel_profile.h"
#include "oneflow/dispatch/staging.h"

namespace oneflow::distributed {
namespace {

using Bytes = Communicator::Bytes;
using Kind = Collective::Kind;

constexpr std::string_view kKindNames[] = {"all_reduce",     "broadcast",  "all_gather",
                                           "reduce_scatter", "all_to_all", "barrier"};
constexpr std::string_view kOpNames[] = {"sum", "product", "min", "max",
                                         "avg", "band",    "bor", "bxor"};

bool Reduces(Kind kind) { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }

std::vector<Bytes> PartsOf(const TensorArg& arg, const Dims& counts) {
  std::vector<Bytes> parts;
  std::byte* next = arg.data;
  for (const int64_t count : counts)
    next += parts.emplace_back(next, count * SizeOf(arg.dtype)).size();
  return parts;
}

// Bools are reduced as bytes.
ReduceOp OnBytes(ReduceOp op) {
  if (op == ReduceOp::kSum || op == ReduceOp::kBitOr) return ReduceOp::kMax;
  return op == ReduceOp::kProduct || op == ReduceOp::kBitAnd ? ReduceOp::kMin : op;
}

void CopyPart(Stream& stream, Bytes to, Bytes from) {
  if (to.data() != from.data()) stream.CopyBytes(to.data(), from.data(), std::ssize(from));
}

Stream& CommunicationStream(Stream& stream) {
  const Device device = stream.device();
  if (device.is_cpu()) return stream;
  return AcceleratorFor(device.type).StreamFor(device, StreamRole::kCommunication);
}

}  // namespace

ProcessGroup::ProcessGroup(Shared& shared, const Group& group)
    : shared_(shared),
      group_(group),
      member_(group.Member()),
      gloo_(shared.links, group.ranks, member_, (group.key << 1) | Bit(63)) {}

void ProcessGroup::Turn::Await() const {
  for (const std::shared_ptr<Work>& each : earlier) {
    if (each) each->Settle();
  }
}

ProcessGroup::Turn ProcessGroup::TakeTurn(Device device) {
  Turn turn;
  turn.earlier[0] = std::exchange(last_, turn.work);
  if (!device.is_cpu()) turn.earlier[1] = std::exchange(shared_.last_on_device, turn.work);
  return turn;
}

void ProcessGroup::Run(const Collective& collective, Stream& stream, const TensorArg& in,
                       const TensorArg& out, bool in_line) {
  // A signal's handler runs inside the wait, and would wait for it in turn.
  static constinit thread_local bool running = false;
  Require(!running, "a collective cannot start while this thread waits in another");
  std::unique_lock lock(shared_.mutex);
  const Turn turn = TakeTurn(stream.device());
  lock.unlock();
  running = true;
  bool began = false;
  try {
    turn.Await();
    began = true;
    Stream& used = in_line ? stream : CommunicationStream(stream);
    used.WaitFor(stream);
    const Work::Outcome outcome = Execute(collective, used, in, out);
    if (&used != &stream) stream.WaitEvent(*outcome.event);
  } catch (...) {
    running = false;
    // The next collective must not run beside the earlier one.
    if (!began) shared_.links.membership().Fail("was interrupted in a collective");
    turn.work->Complete({});
    throw;
  }
  running = false;
  turn.work->Complete({});
}

std::shared_ptr<Work> ProcessGroup::Start(const Collective& collective, Stream& stream,
                                          const TensorArg& in, const TensorArg& out,
                                          std::array<Ref<Buffer>, 2> memory) {
  Stream& used = CommunicationStream(stream);
  const std::shared_ptr<Event> ready = stream.RecordEvent();
  for (const Ref<Buffer>& buffer : memory) {
    if (buffer) buffer->NoteUse(used);
  }
  const std::lock_guard lock(shared_.mutex);
  const Turn turn = TakeTurn(stream.device());
  // NOLINTNEXTLINE(bugprone-exception-escape): moving the lambda copies a shape, and may throw.
  lane_.Submit([=, this, &used, memory = std::move(memory)] {
    turn.work->CompleteWith([&] {
      turn.Await();
      used.WaitEvent(*ready);
      return Execute(collective, used, in, out);
    });
  });
  return turn.work;
}

Signature ProcessGroup::Sign(const Collective& collective, const TensorArg& in) const {
  const Kind kind = collective.kind;
  if (kind == Kind::kBarrier) return Signature("barrier");
  std::string call = collective.label;
  if (call.empty()) call = kKindNames[static_cast<int>(kind)];
  if (Reduces(kind)) call += Join({" (", kOpNames[static_cast<int>(collective.op)], ")"});
  if (kind == Kind::kBroadcast) call += Join({" from rank ", group_.ranks[collective.root]});
  if (kind == Kind::kAllGather || kind == Kind::kReduceScatter) {
    const Dims& counts = collective.counts;
    call += std::ranges::count(counts, counts[0]) == counts.ssize()
                ? Join({" in parts of ", counts[0], " elements"})
                : Join({" in parts ", counts});
  }
  // Each GPU of a rank has a communicator of its own.
  const auto known =
      std::ranges::find_if(on_devices_, [&](auto& each) { return each.first == in.device; });
  if (!in.device.is_cpu() && known != on_devices_.begin())
    call += Join({" with its GPU number ", known - on_devices_.begin() + 1});
  const bool has_shape = kind == Kind::kAllReduce || kind == Kind::kBroadcast;
  return {call, in.dtype, in.device.type, has_shape ? &in.shape : nullptr};
}

Work::Outcome ProcessGroup::Execute(const Collective& collective, Stream& stream,
                                    const TensorArg& in, const TensorArg& out) {
  std::optional<profiler::Span> span;
  if (profiler::IsOn()) {
    const std::string_view name = kKindNames[static_cast<int>(collective.kind)];
    span.emplace(profiler::Kind::kCommunication, Join({"comm:", name}));
    span->details = DescribeKernel(profiler::CurrentOptions(), name, {}, std::array{in, out}, 1);
  }
  const Signature signature = Sign(collective, in);
  const Seconds timeout = *collective.timeout;
  shared_.links.membership().RequireIntact(signature.text());
  gloo_.Begin(signature, timeout);
  if (in.device.is_cpu()) {
    Move(gloo_, collective, stream, in, out);
    return {};
  }
  const bool is_bitwise = Reduces(collective.kind) && collective.op >= ReduceOp::kBitAnd;
  if (group_.through_host || is_bitwise) {
    ExecuteThroughHost(collective, stream, in, out);
    return {.event = stream.RecordEvent(), .device = in.device};
  }
  if (collective.kind == Kind::kAllToAll) {
    gloo_.Agree(PartsOf(in, collective.counts), PartsOf(out, collective.receive_counts));
  } else {
    gloo_.Agree({}, {});
  }
  DeviceCommunicator& communicator = Connect(in.device, timeout);
  return shared_.watch.Queue(communicator, stream, signature.text(), group_.ranks, timeout, [&] {
    const DType dtype =
        in.dtype == DType::kInt16 && Reduces(collective.kind) ? DType::kInt32 : in.dtype;
    const Staged from = Staged::Input(stream, in, dtype);
    const Staged to = Staged::Output(stream, out, dtype);
    Move(communicator, collective, stream, from.arg(), to.arg());
    if (out.numel() > 0) to.Commit();
  });
}

void ProcessGroup::ExecuteThroughHost(const Collective& collective, Stream& stream,
                                      const TensorArg& in, const TensorArg& out) {
  Stream& host = CurrentStream({});
  const Staged from = Staged::Scratch(host, in.shape, in.dtype);
  const Staged to = Staged::Scratch(host, out.shape, out.dtype);
  CopyPart(stream, BytesOf(from.arg()), BytesOf(in));
  stream.Sync();
  Move(gloo_, collective, host, from.arg(), to.arg());
  CopyPart(stream, BytesOf(out), BytesOf(to.arg()));
  stream.Sync();
}

DeviceCommunicator& ProcessGroup::Connect(Device device, Seconds timeout) {
  for (const auto& [known, communicator] : on_devices_) {
    if (known == device) return *communicator;
  }
  std::string invitation(Accelerator::kInvitationBytes, '\0');
  if (member_ == 0) invitation = shared_.watch.Invite(device);
  gloo_.Begin(Signature("connecting NCCL"), timeout);
  gloo_.Broadcast(CurrentStream({}), std::as_writable_bytes(std::span(invitation)), 0);
  DeviceCommunicator& made =
      shared_.watch.Connect(device, invitation, group_.ranks, member_, timeout);
  on_devices_.emplace_back(device, &made);
  return made;
}

void ProcessGroup::Move(Communicator& communicator, const Collective& collective, Stream& stream,
                        const TensorArg& in, const TensorArg& out) const {
  const bool is_bool = in.dtype == DType::kBool;
  const DType dtype = is_bool ? DType::kUInt8 : in.dtype;
  const ReduceOp op = is_bool ? OnBytes(collective.op) : collective.op;
  switch (collective.kind) {
    case Kind::kAllReduce:
      return communicator.AllReduce(stream, BytesOf(in), out.data, dtype, op);
    case Kind::kBroadcast:
      if (member_ == collective.root) CopyPart(stream, BytesOf(out), BytesOf(in));
      return communicator.Broadcast(stream, BytesOf(out), collective.root);
    case Kind::kAllGather: {
      const std::vector<Bytes> parts = PartsOf(out, collective.counts);
      CopyPart(stream, parts[member_], BytesOf(in));
      return communicator.AllGather(stream, parts);
    }
    case Kind::kReduceScatter:
      return communicator.ReduceScatter(stream, PartsOf(in, collective.counts), out.data, dtype,
                                        op);
    case Kind::kBarrier:
      return communicator.Broadcast(stream, {}, 0);
    case Kind::kAllToAll: {
      const std::vector<Bytes> sends = PartsOf(in, collective.counts);
      const std::vector<Bytes> receives = PartsOf(out, collective.receive_counts);
      communicator.Exchange(stream, sends, receives);
      return CopyPart(stream, receives[member_], sends[member_]);
    }
  }
}

}  // namespace oneflow::distributed
