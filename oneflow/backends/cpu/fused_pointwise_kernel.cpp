#include <algorithm>

#include "oneflow/backends/cpu/pointwise_slots.h"
#include "oneflow/backends/cpu/staging.h"
#include "oneflow/dispatch/pointwise_program.h"

namespace oneflow::cpu {
namespace {

using pointwise::Instruction;
using pointwise::kNumSlots;

constexpr int64_t kMaxSources = pointwise::kMaxProgramInputs + pointwise::kMaxInstructions;
// One more than can be alive, for rounding.
constexpr int64_t kMaxRegisters = kMaxSources + 1;
constexpr int64_t kRoundingRegister = 0;

std::span<TileBuffer> ThreadRegisters() {
  // Left uninitialised, so that only the pages in use are ever touched.
  thread_local const auto registers =
      std::make_unique_for_overwrite<std::array<TileBuffer, kMaxRegisters>>();
  return *registers;
}

SmallVector<const TensorArg*, 8> OperandsOf(const KernelCall& call) {
  SmallVector<const TensorArg*, 8> operands;
  for (const auto& args : {call.out, call.in}) {
    for (const TensorArg& arg : args) operands.push_back(&arg);
  }
  return operands;
}

// Runs the loops of eager mode one after another on each tile. What passes between them stays in
// "registers": tile buffers, which are reused so that they fit in the first-level cache.
class Program final : public KernelPlan {
 public:
  explicit Program(const KernelCall& call)
      : nest_(call.out[0].shape, OperandsOf(call)),
        num_outputs_(std::ssize(call.out)),
        num_inputs_(std::ssize(call.in)) {
    const std::vector<Instruction> instructions = pointwise::DecodeProgram(call.attrs);
    compute_ = static_cast<DType>(instructions[0].attrs.compute_dtype);
    for (const TensorArg& in : call.in) input_dtypes_.push_back(in.dtype);
    stages_.resize(instructions.size());
    for (size_t i = 0; i < stages_.size(); ++i) SetUp(stages_[i], instructions[i]);
    AssignRegisters();
  }

  void Run(const KernelCall& call) const {
    std::array<std::byte*, kMaxSources> bases;
    size_t count = 0;
    for (const auto& args : {call.out, call.in}) {
      for (const TensorArg& arg : args) bases[count++] = arg.data;
    }
    nest_.VisitInParallel({bases.data(), count},
                          [&](std::span<const Tile> tiles, int64_t rows, int64_t columns) {
                            RunTile(tiles, rows, columns);
                          });
  }

 private:
  struct Stage {
    alignas(kVectorBytes)
        std::array<std::array<uint64_t, kVectorBytes / sizeof(uint64_t)>, kNumSlots> numbers;
    PointwiseLoop loop;
    PointwiseSlots slots;                           // With every slot a number.
    SmallVector<std::pair<int, int64_t>, 3> reads;  // Slots, and the sources that fill them.
    SmallVector<int64_t, 3> loads;                  // The inputs that no earlier stage reads.
    DType result;
    int64_t output;
  };

  void SetUp(Stage& stage, const Instruction& instruction) const {
    stage.loop = ActivePointwiseLoops()
                     .functors[instruction.functor][instruction.variant][ComputeIndex(compute_)];
    stage.result = static_cast<DType>(instruction.attrs.result_dtype);
    stage.output = instruction.output;
    stage.slots.constant = ~0U;
    for (int slot = 0; slot < kNumSlots; ++slot) {
      stage.numbers[slot].fill(RepeatedToWord(
          slot < pointwise::kMaxOperands ? instruction.attrs.scalars[slot] : 0, compute_));
      stage.slots.data[slot] = reinterpret_cast<const std::byte*>(stage.numbers[slot].data());
      if (instruction.sources[slot] != Instruction::kNone)
        stage.reads.push_back({slot, instruction.sources[slot]});
    }
  }

  void AssignRegisters() {
    std::array<const Stage*, kMaxSources> last_reader{};
    for (const Stage& stage : stages_) {
      for (const auto& [slot, source] : stage.reads) last_reader[source] = &stage;
    }
    uint64_t taken = Bit(kRoundingRegister);
    const auto take = [&](int64_t source) {
      registers_[source] = std::countr_one(taken);
      taken |= Bit(registers_[source]);
    };
    for (int64_t result = num_inputs_; Stage & stage : stages_) {
      for (const auto& [slot, source] : stage.reads) {
        if (registers_[source] != kRoundingRegister) continue;
        take(source);
        stage.loads.push_back(source);
      }
      take(result++);
      for (const auto& [slot, source] : stage.reads) {
        if (last_reader[source] == &stage) taken &= ~Bit(registers_[source]);
      }
    }
  }

  void RunTile(std::span<const Tile> tiles, int64_t rows, int64_t columns) const {
    const CastLoops& casts = ActiveCastLoops();
    const std::span<TileBuffer> buffers = ThreadRegisters();
    std::array<const std::byte*, kMaxSources> sources;
    uint64_t constant = 0;
    for (int64_t source = num_inputs_; const Stage& stage : stages_) {
      for (const int64_t input : stage.loads) {
        const LoadedTile loaded = LoadTile(tiles[num_outputs_ + input], input_dtypes_[input],
                                           compute_, rows, columns, buffers[registers_[input]]);
        sources[input] = loaded.data;
        constant |= loaded.constant ? Bit(input) : 0;
      }
      PointwiseSlots slots = stage.slots;
      for (const auto& [slot, read] : stage.reads) {
        slots.data[slot] = sources[read];
        if (!Contains(constant, read)) slots.constant &= ~(1U << slot);
      }
      const bool leaves = stage.output != Instruction::kNone;
      const bool direct = leaves && stage.result == compute_ &&
                          IsDenseTile(tiles[stage.output], compute_, rows, columns);
      const Tile result =
          direct ? tiles[stage.output] : buffers[registers_[source]].AsTile(compute_, columns);
      stage.loop(result.data, slots, rows * columns);
      sources[source++] = result.data;
      if (leaves && !direct)
        casts.Between(compute_, stage.result)(tiles[stage.output], result, rows, columns);
      // Later stages must see a half as it would have been stored.
      if (IsHalf(stage.result) && &stage != &stages_.back()) {
        const Tile rounded = buffers[kRoundingRegister].AsTile(stage.result, columns);
        casts.Between(compute_, stage.result)(rounded, result, rows, columns);
        casts.Between(stage.result, compute_)(result, rounded, rows, columns);
      }
    }
  }

  LoopNest nest_;
  int64_t num_outputs_;
  int64_t num_inputs_;
  DType compute_;
  SmallVector<DType, 8> input_dtypes_;
  std::vector<Stage> stages_;
  std::array<int64_t, kMaxSources> registers_{};
};

// The first output is written last, so it may lie on any input.
const CpuKernel kFusedPointwise(
    "fused_pointwise",
    {.run = [](const KernelCall& call) { static_cast<const Program*>(call.plan)->Run(call); },
     .packed = PackedUse::kPropagates,
     .overwrites = ~0U,
     .prepare = [](const KernelCall& call) -> std::unique_ptr<KernelPlan> {
       return std::make_unique<Program>(call);
     }});

}  // namespace
}  // namespace oneflow::cpu
