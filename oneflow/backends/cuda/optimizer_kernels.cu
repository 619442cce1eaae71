#include <atomic>
#include <memory>
#include <vector>

#include "oneflow/backends/cuda/arrays.cuh"
#include "oneflow/backends/cuda/teams.cuh"
#include "oneflow/dispatch/op_attrs.h"
#include "oneflow/dispatch/update_rules.h"

namespace oneflow::cuda {
namespace {

// The elements of all parameters are cut into pieces, and each block takes a range of those.
constexpr int64_t kPiece = 4096;
constexpr int kTableSize = 448;
constexpr int kStates = update::kMostStates;

struct Parameter {
  char* values;
  char* grad;
  char* state[kStates];
  char* step;  // Null if steps are not counted.
  int64_t count;
  int32_t end_piece;
  DType dtype;
  DType step_dtype;
  bool quads;
};

// For each stream, how many blocks of the running update have finished. The last one leaves 0.
constexpr int kTicketSlots = 4096;
__device__ unsigned tickets[kTicketSlots];

struct TicketSlot {
  explicit TicketSlot(CudaStream&) {
    static std::atomic<int> next{0};
    index = next++;
  }
  int index;
};

// A kernel's argument, so that a step needs no copy from the host.
struct Table {
  __device__ int32_t FirstPiece(int index) const {
    return index == 0 ? 0 : parameters[index - 1].end_piece;
  }
  __host__ __device__ int32_t pieces() const { return parameters[size - 1].end_piece; }

  const double* hyper;
  int64_t hyper_stride;
  int num_hyper;
  bool maximize;
  bool variant;
  int ticket_slot;
  unsigned* own_ticket;    // Zeroed memory, for a stream beyond the last slot.
  TwoSums<double>* norms;  // LAMB's sums of squares for each piece.
  int size;
  Parameter parameters[kTableSize];
};
static_assert(sizeof(Table) + sizeof(Teams) <= 32764, "the limit on a kernel's arguments");

// Every thread of the block must call it. One does the work, which may include powers in double.
template <class Rule>
__device__ Rule RuleFor(const Table& table, const Parameter& parameter, double trust) {
  if (threadIdx.x == 0) {
    update::Options options{};
#pragma unroll
    for (int i = 0; i < update::kMostHyper; ++i)
      options.hyper[i] = i < table.num_hyper ? table.hyper[i * table.hyper_stride] : 0;
#pragma unroll
    for (int i = 0; i < kStates; ++i) options.has_state[i] = parameter.state[i] != nullptr;
    options.step = parameter.step ? Load<double>(parameter.step, parameter.step_dtype) + 1 : 0;
    options.maximize = table.maximize;
    options.variant = table.variant;
    options.trust = trust;
    *SharedMemory<Rule>() = Rule(options);
  }
  __syncthreads();
  const Rule rule = *SharedMemory<Rule>();
  __syncthreads();
  return rule;
}

enum class Pass : uint8_t { kWhole, kLambMeasure, kLambMove };

// Updates the items from `begin` to `end`. LAMB's first pass returns this thread's sums of squares.
template <Pass kPass, class T, int kWidth, class Rule>
__device__ TwoSums<double> UpdateItems(const Rule& rule, const Parameter& parameter, int64_t begin,
                                       int64_t end) {
  const auto array = [&](char* data) {
    Array made;
    made.data = data;
    made.dtype = parameter.dtype;
    made.size = IsHalf(parameter.dtype) ? 2 : static_cast<int>(sizeof(T));
    return made;
  };
  const Array values = array(parameter.values);
  TwoSums<double> squares{};
  for (int64_t i = begin + threadIdx.x; i < end; i += blockDim.x) {
    using Raw = Array::Raw<T, kWidth>;
    const Raw raw_values = values.Fetch<T, kWidth>(i);
    Raw raw_grad{};
    if constexpr (kPass != Pass::kLambMove)
      raw_grad = array(parameter.grad).template Fetch<T, kWidth>(i);
    Raw raw_state[kStates] = {};
#pragma unroll
    for (int s = 0; s < kStates; ++s) {
      if (parameter.state[s]) raw_state[s] = array(parameter.state[s]).template Fetch<T, kWidth>(i);
    }
    Pack<T, kWidth> item = values.Decode(raw_values);
    const Pack<T, kWidth> grad = values.Decode(raw_grad);
    Pack<T, kWidth> states[kStates];
#pragma unroll
    for (int s = 0; s < kStates; ++s) states[s] = values.Decode(raw_state[s]);
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      T state[kStates];
#pragma unroll
      for (int s = 0; s < kStates; ++s) state[s] = states[s].at[k];
      const T result = rule(grad.at[k], item.at[k], state);
      if constexpr (kPass == Pass::kLambMeasure) {
        const double value = item.at[k];
        const double direction = result;
        squares = squares + TwoSums<double>{value * value, direction * direction};
      }
      item.at[k] = result;
#pragma unroll
      for (int s = 0; s < kStates; ++s) states[s].at[k] = state[s];
    }
    if constexpr (kPass != Pass::kLambMeasure) values.Set(i, item);
#pragma unroll
    for (int s = 0; s < kStates; ++s) {
      if (kPass != Pass::kLambMove && parameter.state[s])
        array(parameter.state[s]).Set(i, states[s]);
    }
  }
  return squares;
}

// Only the last block to finish knows that no other will still read a count.
__device__ void CountSteps(const Table& table) {
  if (!table.parameters[0].step) return;
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    unsigned* const ticket = table.own_ticket ? table.own_ticket : &tickets[table.ticket_slot];
    last = atomicInc(ticket, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  if (__syncthreads_or(last ? 1 : 0) == 0) return;
  for (int64_t i = threadIdx.x; i < table.size; i += blockDim.x) {
    const Parameter& parameter = table.parameters[i];
    Store(parameter.step, parameter.step_dtype,
          Load<double>(parameter.step, parameter.step_dtype) + 1);
  }
}

__device__ double TrustOf(const Table& table, int index, const Teams& block) {
  TwoSums<double> sums{};
  for (int64_t piece = table.FirstPiece(index) + block.member();
       piece < table.parameters[index].end_piece; piece += block.members())
    sums = sums + table.norms[piece];
  sums = block.Sum(sums);
  return update::LambTrust(sums.first, sums.second);
}

template <class Rule, Pass kPass, class T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    Update(const __grid_constant__ Table table, Teams block) {
  int64_t piece = int64_t{table.pieces()} * blockIdx.x / gridDim.x;
  const int64_t end_piece = int64_t{table.pieces()} * (blockIdx.x + 1) / gridDim.x;
  int index = 0;
  for (int last = table.size - 1; index < last;) {
    const int middle = (index + last) / 2;
    if (table.parameters[middle].end_piece > piece) {
      last = middle;
    } else {
      index = middle + 1;
    }
  }
  for (; piece < end_piece; ++index) {
    const Parameter& parameter = table.parameters[index];
    const Rule rule = RuleFor<Rule>(table, parameter,
                                    kPass == Pass::kLambMove ? TrustOf(table, index, block) : 1);
    for (; piece < end_piece && piece < parameter.end_piece; ++piece) {
      int64_t begin = (piece - table.FirstPiece(index)) * kPiece;
      const int64_t end = min(begin + kPiece, parameter.count);
      TwoSums<double> squares{};
      if constexpr (std::is_same_v<T, float>) {
        if (parameter.quads) {
          squares = UpdateItems<kPass, T, kQuad>(rule, parameter, begin / kQuad, end / kQuad);
          begin = end / kQuad * kQuad;
        }
      }
      squares = squares + UpdateItems<kPass, T, 1>(rule, parameter, begin, end);
      if constexpr (kPass == Pass::kLambMeasure) {
        squares = block.Sum(squares);
        if (threadIdx.x == 0) table.norms[piece] = squares;
      }
    }
  }
  if constexpr (kPass != Pass::kLambMeasure) CountSteps(table);
}

// The launches of one call. Every temporary is allocated up front, so that a failure writes
// nothing.
class Step {
 public:
  Step(const KernelCall& call, bool needs_norms)
      : call_(call), attrs_(call.attrs.As<UpdateAttrs>()) {
    RequireOnDevice(call.in[0], "hyper");
    for (int64_t i = 0; i < attrs_.count; ++i) Add(i);
    const int slot = CudaStream::Of(call.stream).With<TicketSlot>([](const TicketSlot& own) {
      return own.index;
    });
    for (Batch& batch : batches_) {
      batch.table->ticket_slot = slot;
      if (slot >= kTicketSlots) {
        batch.ticket = Staged::Scratch(call.stream, {}, DType::kInt32);
        Fill(call.stream, batch.ticket.arg(), 0);
        batch.table->own_ticket = batch.ticket.as<unsigned>();
      }
      if (!needs_norms) continue;
      batch.norms = Staged::Scratch(call.stream, {batch.table->pieces(), 2}, DType::kFloat64);
      batch.table->norms = batch.norms.as<TwoSums<double>>();
    }
  }

  template <template <class> class Rule, Pass kPass>
  void Run() const {
    const Teams block(1, kPiece, true);
    for (const Batch& batch : batches_) {
      // Parameters without elements still count the step.
      const Grid grid =
          block.GridFor<TwoSums<double>>(call_.stream, std::max(batch.table->pieces(), 1));
      VisitFloatType(batch.compute, [&]<class T>(T) {
        Launch(call_.stream, grid, Update<Rule<T>, kPass, T>, *batch.table, block);
      });
    }
  }

  void Commit() const {
    for (const Staged& copy : written_) copy.Commit();
  }

 private:
  // Parameters that compute in one type, as many as fit a table.
  struct Batch {
    DType compute;
    std::unique_ptr<Table> table;
    Staged norms;
    Staged ticket;
  };

  void RequireOnDevice(const TensorArg& arg, const char* name) const {
    Require(arg.device == call_.stream.device(), name, " must be on ", call_.stream.device(),
            ", as the parameters are, but is on ", arg.device);
  }

  Table& TableWithRoom(DType compute) {
    for (const Batch& batch : batches_) {
      if (batch.compute == compute && batch.table->size < kTableSize) return *batch.table;
    }
    Table& table = *batches_.emplace_back(Batch{compute, std::make_unique<Table>(), {}, {}}).table;
    const TensorArg& hyper = call_.in[0];
    table.hyper = hyper.as<double>();
    table.hyper_stride = hyper.strides[0];
    table.num_hyper = static_cast<int>(hyper.shape[0]);
    table.maximize = attrs_.maximize;
    table.variant = attrs_.variant;
    return table;
  }

  void Add(int64_t index) {
    const TensorArg& param = call_.in[attrs_.InputOf(UpdateAttrs::kParams, index)];
    const Layout layout =
        IsDense(param.shape, param.strides) ? Layout{param.strides} : Layout::RowMajor(param.shape);
    Parameter entry{};
    entry.count = param.numel();
    entry.dtype = param.dtype;
    entry.quads = true;
    // The list's tensor as a flat array in the parameter's order.
    const auto flat = [&](int list) -> char* {
      const size_t input = attrs_.InputOf(list, index);
      if (input >= call_.in.size() || !call_.in[input].present) return nullptr;
      const TensorArg* arg = &call_.in[input];
      if (!SameLayout(param.shape, arg->strides, layout.strides)) {
        arg = &(list == UpdateAttrs::kGrads ? read_ : written_)
                   .emplace_back(Staged::Input(call_.stream, *arg, param.dtype, layout))
                   .arg();
      }
      entry.quads &= MovesInQuads(arg->data, param.dtype);
      return arg->as<char>();
    };
    entry.values = flat(UpdateAttrs::kParams);
    entry.grad = flat(UpdateAttrs::kGrads);
    for (int s = 0; s < kStates; ++s) entry.state[s] = flat(UpdateAttrs::kFirstState + s);
    if (const TensorArg& step = call_.in[attrs_.InputOf(UpdateAttrs::kSteps, index)];
        step.present) {
      RequireOnDevice(step, "a step count");
      entry.step = step.as<char>();
      entry.step_dtype = step.dtype;
    }
    Table& table = TableWithRoom(ComputeType(param.dtype));
    entry.end_piece =
        static_cast<int32_t>((table.size > 0 ? table.pieces() : 0) + CeilDiv(entry.count, kPiece));
    table.parameters[table.size++] = entry;
  }

  const KernelCall& call_;
  UpdateAttrs attrs_;
  std::vector<Batch> batches_;
  std::vector<Staged> read_;
  std::vector<Staged> written_;
};

template <template <class> class Rule>
void OnePass(const KernelCall& call) {
  const Step step(call, /*needs_norms=*/false);
  step.Run<Rule, Pass::kWhole>();
  step.Commit();
}

void Lamb(const KernelCall& call) {
  const Step step(call, /*needs_norms=*/true);
  step.Run<update::Moments, Pass::kLambMeasure>();
  step.Run<update::LambMove, Pass::kLambMove>();
  step.Commit();
}

// A count on the CPU is refused, since an uploaded copy would be counted in its place.
constexpr auto kPassed = CudaKernel::Foreign::kPassed;
const CudaKernel kSgd("sgd_update", Kernel{.run = OnePass<update::Sgd>}, kPassed);
const CudaKernel kAdam("adam_update", Kernel{.run = OnePass<update::Adam>}, kPassed);
const CudaKernel kRmsProp("rmsprop_update", Kernel{.run = OnePass<update::RmsProp>}, kPassed);
const CudaKernel kAdagrad("adagrad_update", Kernel{.run = OnePass<update::Adagrad>}, kPassed);
const CudaKernel kAdadelta("adadelta_update", Kernel{.run = OnePass<update::Adadelta>}, kPassed);
const CudaKernel kLamb("lamb_update", Kernel{.run = Lamb}, kPassed);

}  // namespace
}  // namespace oneflow::cuda
