#include "oneflow/graph/job_format.h"

#include <zlib.h>

#include <algorithm>

#include "oneflow/graph/job.pb.h"
#include "oneflow/graph/validation.h"

namespace oneflow::graph {
namespace {

constexpr uint32_t kFormatVersion = 1;
// Protobuf's limit, less room for the envelope.
constexpr size_t kLargestJob = INT32_MAX - 64;

uint32_t Checksum(const std::string& bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void Write(proto::Operand& to, const Operand& from) {
  to.set_value(from.value);
  to.mutable_shape()->Add(from.meta.shape.begin(), from.meta.shape.end());
  to.mutable_strides()->Add(from.meta.strides.begin(), from.meta.strides.end());
  to.set_offset(from.offset);
  to.set_dtype(static_cast<uint32_t>(from.meta.dtype));
}

void Write(proto::Node& to, const Node& from) {
  Require(!from.op->communicates,
          "a job that communicates with other ranks cannot be saved, and this one has the op ",
          from.op->name, ". Save the state dict, and let each rank trace the graph");
  to.set_op(std::string(from.op->name));
  to.mutable_attr_words()->Add(from.attrs.words().begin(), from.attrs.words().end());
  to.set_attr_fields(from.attrs.num_fields());
  to.set_device(Join({from.device}));
  for (const Operand& input : from.inputs) Write(*to.add_inputs(), input);
  for (const Operand& output : from.outputs) Write(*to.add_outputs(), output);
  for (const Update& update : from.updates) {
    proto::Update& written = *to.add_updates();
    written.set_before(update.before);
    written.set_after(update.after);
  }
  to.set_section(static_cast<uint32_t>(from.origin.section));
  to.set_backward(from.origin.backward);
  to.set_segment(from.origin.segment);
  to.set_scope(from.origin.scope);
  to.set_line(from.origin.line);
}

template <class Enum>
Enum ReadEnum(uint32_t number, uint32_t count, const char* name) {
  Require(number < count, "it has the unknown ", name, " ", number);
  return static_cast<Enum>(number);
}

Device ReadDevice(const std::string& name) {
  const Device device = ResolveDevice(Device::Parse(name));
  Require(!device.is_meta(), "it uses the meta device");
  return device;
}

const Value& ValueAt(const Job& job, ValueId value) {
  Require(value >= 0 && value < std::ssize(job.values), "it has no value ", value);
  return job.values[value];
}

Operand Read(const Job& job, const proto::Operand& from) {
  if (from.value() == kNoValue) return {};
  return {from.value(),
          {{from.shape().begin(), from.shape().end()},
           {from.strides().begin(), from.strides().end()},
           ReadEnum<DType>(from.dtype(), kNumDTypes, "dtype"),
           ValueAt(job, from.value()).device},
          from.offset()};
}

Node Read(const Job& job, const proto::Node& from) {
  Node node{.op = FindOp(from.op()),
            .attrs = Attrs::FromWords(
                {from.attr_words().data(), static_cast<size_t>(from.attr_words_size())},
                from.attr_fields()),
            .device = ReadDevice(from.device()),
            .origin = {ReadEnum<Section>(from.section(), kNumSections, "section"), from.backward(),
                       from.segment(), from.scope(), from.line()}};
  Require(node.op && node.op->infer, "it has the unknown op '", from.op(), "'");
  for (const proto::Operand& input : from.inputs()) node.inputs.push_back(Read(job, input));
  for (const proto::Operand& output : from.outputs()) node.outputs.push_back(Read(job, output));
  for (const proto::Update& update : from.updates())
    node.updates.push_back({update.before(), update.after()});
  return node;
}

Constant Read(const Job& job, const proto::Constant& from) {
  const Value& value = ValueAt(job, from.value());
  Require(value.nbytes == std::ssize(from.data()) && value.device.is_cpu(),
          "a constant has the wrong size or device");
  Constant constant{from.value(), CurrentStream(value.device).allocator().Allocate(value.nbytes)};
  std::ranges::copy(std::as_bytes(std::span(from.data())), constant.bytes->data());
  return constant;
}

Job Read(const proto::Job& from) {
  Job job;
  for (const proto::Value& value : from.values()) {
    job.AddValue(
        ReadEnum<Source>(value.source(), static_cast<uint32_t>(Source::kConstant) + 1, "source"),
        ReadDevice(value.device()), value.nbytes());
  }
  for (const proto::Node& node : from.nodes()) job.nodes.push_back(Read(job, node));
  for (const proto::Operand& input : from.inputs()) job.inputs.push_back(Read(job, input));
  for (const proto::Operand& output : from.outputs()) job.outputs.push_back(Read(job, output));
  for (const proto::State& state : from.states())
    job.states.push_back({state.name(), Read(job, state.tensor())});
  for (const proto::Constant& constant : from.constants())
    job.constants.push_back(Read(job, constant));
  if (from.has_gate()) job.gate = Read(job, from.gate());
  job.micro_batches = from.micro_batches();
  job.labels.assign(from.labels().begin(), from.labels().end());
  return job;
}

bool Parse(google::protobuf::MessageLite& message, std::string_view bytes) {
  return bytes.size() <= INT32_MAX &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

std::string SaveJob(const Job& job) {
  proto::Job saved;
  for (const Value& value : job.values) {
    proto::Value& written = *saved.add_values();
    written.set_source(static_cast<uint32_t>(value.source));
    written.set_device(Join({value.device}));
    written.set_nbytes(value.nbytes);
  }
  for (const Node& node : job.nodes) Write(*saved.add_nodes(), node);
  for (const Operand& input : job.inputs) Write(*saved.add_inputs(), input);
  for (const Operand& output : job.outputs) Write(*saved.add_outputs(), output);
  for (const State& state : job.states) {
    proto::State& written = *saved.add_states();
    written.set_name(state.name);
    Write(*written.mutable_tensor(), state.tensor);
  }
  for (const Constant& constant : job.constants) {
    proto::Constant& written = *saved.add_constants();
    written.set_value(constant.value);
    written.set_data(constant.bytes->data(), job.values[constant.value].nbytes);
  }
  if (job.gate) Write(*saved.mutable_gate(), *job.gate);
  saved.set_micro_batches(job.micro_batches);
  for (const std::string& label : job.labels) saved.add_labels(label);
  Require(saved.ByteSizeLong() <= kLargestJob,
          "a saved job holds up to 2 GiB, but this one's constants are larger. Make them buffers "
          "of a module");

  proto::Envelope envelope;
  envelope.set_format_version(kFormatVersion);
  envelope.set_job(saved.SerializeAsString());
  envelope.set_crc32(Checksum(envelope.job()));
  return envelope.SerializeAsString();
}

Job LoadJob(std::string_view bytes) {
  proto::Envelope envelope;
  const bool parsed = Parse(envelope, bytes);
  Require<kValueError>(!parsed || envelope.format_version() <= kFormatVersion,
                       "the saved job has format version ", envelope.format_version(),
                       ", but this OneFlow reads up to version ", kFormatVersion,
                       ". It is newer, or damaged");
  try {
    Require(parsed && envelope.format_version() > 0 && !envelope.job().empty(),
            "it is cut short, or not a job");
    Require(envelope.crc32() == Checksum(envelope.job()), "its checksum does not match");
    proto::Job saved;
    Require(Parse(saved, envelope.job()), "it cannot be parsed");
    Job job = Read(saved);
    ValidateStructure(job);
    ValidateOps(job);
    return job;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) throw;
    Fail<kValueError>("the saved job is damaged, or needs another build: ", error.what());
  }
}

}  // namespace oneflow::graph
