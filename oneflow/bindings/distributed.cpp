#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/host.h"
#include "oneflow/bindings/module.h"
#include "oneflow/distributed/joining.h"
#include "oneflow/distributed/reducer.h"
#include "oneflow/distributed/store_client.h"
#include "oneflow/distributed/store_server.h"

// What oneflow.distributed is made of.
namespace oneflow::python {
namespace {

namespace dist = distributed;

constexpr std::string_view kJoining = "init_process_group";

template <class T>
using Shared = Box<std::shared_ptr<T>>;

// A copy, which outlives the object while the call waits.
template <class T>
std::shared_ptr<T> Self(const Arguments& a) {
  return Shared<T>::Of(a.object(0));
}

template <class T>
void DefineShared(PyObject* module, const char* name, const char* doc,
                  std::span<const Binding> methods) {
  Shared<T>::type = DefineFinalType(module, name, doc, sizeof(Shared<T>),
                                    {Slot(Py_tp_dealloc, Shared<T>::Dealloc)});
  Define(module, methods, Shared<T>::type);
}

auto Unlocked(const auto& body) {
  const HostUnlock unlock;
  return body();
}

// Errors bear the name of the public function, and not the binding's.
PyObject* OnBehalfOf(std::string_view origin, FunctionRef<PyObject*()> body) {
  try {
    return body();
  } catch (const dist::DistError&) {
    throw;
  } catch (Error& error) {
    error.SetOrigin(origin);
    throw;
  }
}

std::string TextAt(const Arguments& a, size_t slot) {
  return std::string(a.Get<std::string_view>(slot));
}

std::optional<dist::Seconds> SecondsAt(const Arguments& a, size_t slot) {
  if (!a.has(slot)) return std::nullopt;
  return dist::Seconds(a.Get<double>(slot));
}

int PortAt(const Arguments& a, size_t slot) {
  const auto port = a.Get<int64_t>(slot);
  Require<kValueError>(port >= 0 && port <= UINT16_MAX, "a port must be from 0 to 65535, but got ",
                       port);
  return static_cast<int>(port);
}

template <class Enum>
Enum EnumAt(const Arguments& a, size_t slot, Enum last) {
  const auto number = a.Get<int64_t>(slot);
  Require<kValueError>(number >= 0 && number <= static_cast<int64_t>(last), "there is no choice ",
                       number);
  return static_cast<Enum>(number);
}

dist::Route RouteAt(const Arguments& a, size_t slot) {
  return {a.Get<int64_t>(slot), a.Get<int64_t>(slot + 1), a.Get<int64_t>(slot + 2)};
}

// A graph's kernel may be the first to communicate, and has no GIL.
void LeaveAtExit() {
  const GilScope gil;
  Call(Import("oneflow.distributed._exit", "arm").get(), {});
}

PyObject* JoinJob(const Arguments& a) {
  const dist::JobPlace place = dist::PlaceFromEnvironment(a.Get<int64_t>(0), a.Get<int64_t>(1));
  dist::Rendezvous rendezvous;
  if (a.has(2)) {
    rendezvous = {TextAt(a, 2), PortAt(a, 3)};
  } else if (place.world_size > 1) {
    rendezvous = dist::RendezvousFromEnvironment(place);
  }
  const dist::Seconds timeout = *SecondsAt(a, 4);
  Unlocked([&] { dist::JoinJob(place, rendezvous, timeout); });
  return None();
}

PyObject* DescribePlace(const dist::JobPlace& place) {
  return TupleOf(place.rank, place.world_size, place.local_rank, place.machines);
}

PyObject* RunCollective(const Arguments& a) {
  const dist::Collective call{EnumAt(a, 0, dist::Collective::Kind::kBarrier),
                              a.Get<int64_t>(1),
                              EnumAt(a, 2, ReduceOp::kBitXor),
                              a.Get<int64_t>(3),
                              a.Get<Dims>(4),
                              a.Get<Dims>(5),
                              TextAt(a, 6),
                              SecondsAt(a, 7)};
  return OnBehalfOf(std::string_view(call.label).substr(0, call.label.find(' ')), [&] {
    if (a.Get<bool>(10))
      return Shared<dist::Work>::New(dist::Start(call, a.tensor(8), a.tensor(9)));
    dist::Run(call, a.tensor(8), &a.tensor(9));
    return None();
  });
}

PyObject* Request(const Arguments& a) {
  const Object fields = Own(PySequence_Tuple(a.object(1)));
  dist::Message request;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(fields.get()); ++i) {
    char* bytes = nullptr;
    Py_ssize_t size = 0;
    Check(PyBytes_AsStringAndSize(PyTuple_GET_ITEM(fields.get(), i), &bytes, &size));
    request.emplace_back(bytes, size);
  }
  const auto client = Self<dist::StoreClient>(a);
  const dist::Seconds timeout = *SecondsAt(a, 2);
  const auto result = Unlocked([&] { return client->Request(request, timeout); });
  return result ? PyBytes_FromStringAndSize(result->data(), std::ssize(*result)) : None();
}

constexpr Binding kFunctions[] = {
    {kPrivate, "_job_place() -> tuple",
     "The rank, world size, local rank and, if known, number of machines.",
     [](const Arguments&) {
       return OnBehalfOf("get_rank", [] { return DescribePlace(dist::CurrentPlace()); });
     }},
    {kPrivate, "_place_from_environment(int rank, int world_size) -> tuple",
     "The same for a job not yet joined. Negative arguments are read from the environment.",
     [](const Arguments& a) {
       return OnBehalfOf(kJoining, [&] {
         return DescribePlace(dist::PlaceFromEnvironment(a.Get<int64_t>(0), a.Get<int64_t>(1)));
       });
     }},
    {kPrivate, "_default_timeout() -> float", "In seconds.",
     [](const Arguments&) { return PyFloat_FromDouble(dist::DefaultTimeout().count()); }},
    {kPrivate, "_launcher_serves(int port) -> bool", "Whether the launcher has a store there.",
     [](const Arguments& a) { return ToPython(dist::LauncherServes(PortAt(a, 0))); }},
    {kPrivate, "_join_job(int rank, int world_size, str? host, int port, float timeout) -> None",
     "Waits for all ranks. Without a host, they meet where the environment says.",
     [](const Arguments& a) { return OnBehalfOf(kJoining, [&] { return JoinJob(a); }); }},
    {kPrivate, "_serve_job(str host) -> int", "Starts a job's store, and returns its port.",
     [](const Arguments& a) {
       return ToPython(Unlocked([host = TextAt(a, 0)] { return dist::ServeJob(host); }));
     }},
    {kPrivate, "_leave_job(str? failure) -> None", "Finishes this rank's part, or fails the job.",
     [](const Arguments& a) {
       const auto failure = a.has(0) ? std::optional(TextAt(a, 0)) : std::nullopt;
       Unlocked([&] { dist::LeaveJob(failure); });
       return None();
     }},
    {kPrivate, "_await_other_ranks() -> None", "Until none needs this process's store.",
     [](const Arguments&) {
       Unlocked(dist::AwaitOtherRanks);
       return None();
     }},
    {kPrivate, "_group_of(Dims ranks) -> int", "The group that all who name these ranks share.",
     [](const Arguments& a) { return ToPython(dist::GroupOf(a.Get<Dims>(0))); }},
    {kPrivate, "_new_group(Dims ranks, float? timeout, bool through_host) -> int",
     "A group with an order of its own.",
     [](const Arguments& a) {
       return ToPython(dist::NewGroup(a.Get<Dims>(0), SecondsAt(a, 1), a.Get<bool>(2)));
     }},
    {kPrivate,
     "_collective(int kind, int group, int op, int root, Dims counts, Dims receive_counts, "
     "str label, float? timeout, Tensor input, Tensor dest, bool in_background) -> _Work",
     "Runs a collective, or starts it.", RunCollective},
    {kPrivate, "_broadcast_all(Tensor[] tensors, int group, int root, str label) -> None",
     "Overwrites each tensor with the root's.",
     [](const Arguments& a) {
       dist::BroadcastAll(a.Get<TensorList>(0), a.Get<int64_t>(1), a.Get<int64_t>(2), TextAt(a, 3));
       return None();
     }},
    {kPrivate, "_send(Tensor input, int group, int peer, int tag) -> None",
     "Sends a copy, as an op.",
     [](const Arguments& a) {
       return OnBehalfOf("send", [&] {
         dist::Send(a.tensor(0), RouteAt(a, 1));
         return None();
       });
     }},
    {kPrivate, "_receive(Tensor like, int group, int peer, int tag) -> Tensor",
     "Receives a new tensor, as an op.",
     [](const Arguments& a) {
       const TensorMeta meta = a.tensor(0).meta();
       return OnBehalfOf("recv", [&] {
         return ToPython(dist::Receive(meta.shape, meta.dtype, meta.device, RouteAt(a, 1)));
       });
     }},
    {kPrivate, "_start_send(Tensor input, int group, int peer, int tag) -> _Work", "Sends a copy.",
     [](const Arguments& a) {
       return OnBehalfOf("send", [&] {
         return Shared<dist::Work>::New(dist::StartSend(a.tensor(0), RouteAt(a, 1)));
       });
     }},
    {kPrivate, "_start_receive(Tensor dest, int group, int peer, int tag) -> _Work",
     "Receives in the background.",
     [](const Arguments& a) {
       return OnBehalfOf("recv", [&] {
         return Shared<dist::Work>::New(dist::StartReceive(a.tensor(0), RouteAt(a, 1)));
       });
     }},
    {kPrivate, "_traffic() -> tuple",
     "The calls that this rank has made, and the bytes it has sent.",
     [](const Arguments&) {
       const dist::Traffic traffic = dist::TrafficSoFar();
       return TupleOf(traffic.calls, traffic.bytes);
     }},
    {kPrivate, "_serve_store(str host, int port) -> _StoreServer", "Serves until it is freed.",
     [](const Arguments& a) {
       return Shared<dist::StoreServer>::New(Unlocked([host = TextAt(a, 0), port = PortAt(a, 1)] {
         return std::make_shared<dist::StoreServer>(host, port);
       }));
     }},
    {kPrivate, "_connect_store(str host, int port, float timeout, str owner) -> _StoreClient",
     "Waits for the server.",
     [](const Arguments& a) {
       return Shared<dist::StoreClient>::New(
           Unlocked([host = TextAt(a, 0), port = PortAt(a, 1), timeout = *SecondsAt(a, 2),
                     owner = TextAt(a, 3)] {
             return std::make_shared<dist::StoreClient>(host, port, timeout, owner);
           }));
     }},
    {kPrivate,
     "_new_reducer(Tensor[] parameters, int group, int bucket_bytes, int bucket_parameters, "
     "bool overlaps) -> _Reducer",
     "Averages their gradients.",
     [](const Arguments& a) {
       const dist::Reducer::Options options{a.Get<int64_t>(1), a.Get<int64_t>(2), a.Get<int64_t>(3),
                                            a.Get<bool>(4)};
       return Shared<dist::Reducer>::New(
           std::make_shared<dist::Reducer>(a.Get<TensorList>(0), options));
     }},
};

constexpr Binding kWorkMethods[] = {
    {kMethod, "settle(object self, float seconds) -> bool", "Whether it ends in that time.",
     [](const Arguments& a) { return ToPython(Self<dist::Work>(a)->Settle(*SecondsAt(a, 1))); }},
    {kMethod, "wait(object self) -> int", "Raises what it did, or returns a message's sender.",
     [](const Arguments& a) { return ToPython(Self<dist::Work>(a)->Wait().source); }},
    {kMethod, "is_done(object self) -> bool", "Whether it has ended, on the device too.",
     [](const Arguments& a) { return ToPython(Self<dist::Work>(a)->IsDone()); }},
    {kMethod, "abandon_receive(object self) -> None", "Takes it back, or else fails the job.",
     [](const Arguments& a) {
       Unlocked([work = Self<dist::Work>(a)] { dist::AbandonReceive(work); });
       return None();
     }},
};

constexpr Binding kServerMethods[] = {
    {kMethod, "port(object self) -> int", "Where it listens.",
     [](const Arguments& a) { return ToPython(Self<dist::StoreServer>(a)->port()); }},
};

constexpr Binding kClientMethods[] = {
    {kMethod, "request(object self, object fields, float timeout) -> bytes",
     "See Note [The store's protocol].", Request},
    {kMethod, "address(object self) -> str", "This machine's, as the server sees it.",
     [](const Arguments& a) {
       return ToPython(std::string_view(Self<dist::StoreClient>(a)->socket().address()));
     }},
};

constexpr Binding kReducerMethods[] = {
    {kMethod, "prepare(object self, bool averages) -> None", "Comes before a forward pass.",
     [](const Arguments& a) {
       Self<dist::Reducer>(a)->Prepare(a.Get<bool>(1));
       return None();
     }},
    {kMethod, "note_output(object self, object grad) -> None", "The hook for its outputs.",
     [](const Arguments& a) {
       Self<dist::Reducer>(a)->NoteOutput();
       return None();
     }},
};

}  // namespace

void DefineDistributed(PyObject* module) {
  DefineShared<dist::Work>(module, "oneflow._Work", "Communication in the background.",
                           kWorkMethods);
  DefineShared<dist::StoreServer>(module, "oneflow._StoreServer", "A store.", kServerMethods);
  DefineShared<dist::StoreClient>(module, "oneflow._StoreClient", "A connection to a store.",
                                  kClientMethods);
  DefineShared<dist::Reducer>(module, "oneflow._Reducer", "Averages gradients over ranks.",
                              kReducerMethods);
  Define(module, kFunctions);
  dist::SetJoinObserver(LeaveAtExit);
}

}  // namespace oneflow::python
