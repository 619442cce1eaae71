#include "oneflow/graph/replayer.h"

namespace oneflow::graph {

Replayer::Replayer(Device device, size_t first_port, std::vector<Port> ports, int64_t micro_batches,
                   int64_t draws)
    : device_(device),
      first_port_(first_port),
      ports_(std::move(ports)),
      micro_batches_(micro_batches),
      draws_(draws) {}

int64_t Replayer::BytesOf(size_t port) const {
  return ports_[port].nbytes == 0
             ? 0
             : fixed_.advances[port] * (micro_batches_ - 1) + ports_[port].nbytes;
}

bool Replayer::Prepare(const Frame& frame, Part main, Part apply) {
  Frame wanted = frame;
  const bool has_buffers = !buffers_.empty();
  for (size_t i = 0; i < ports_.size(); ++i)
    wanted.regions[first_port_ + i] = has_buffers ? buffers_[i]->data() : nullptr;
  if (wanted != fixed_) {
    main_.reset();
    apply_.reset();
    buffers_.clear();
    fixed_ = std::move(wanted);
    for (size_t i = 0; i < ports_.size(); ++i) fixed_.regions[first_port_ + i] = nullptr;
    return false;
  }
  if (main_) return true;

  Allocator& allocator = CurrentStream(device_).allocator();
  std::vector<Ref<Buffer>> buffers;
  buffers.reserve(ports_.size() + 1);
  for (size_t i = 0; i < ports_.size(); ++i) {
    wanted.regions[first_port_ + i] = buffers.emplace_back(allocator.Allocate(BytesOf(i)))->data();
  }
  const auto* keys = reinterpret_cast<const RandomKey*>(
      buffers.emplace_back(allocator.Allocate(draws_ * int64_t{sizeof(RandomKey)}))->data());
  generators_.clear();
  const auto next_key = [&](Generator& generator) {
    generators_.push_back(&generator);
    return keys++;
  };
  Frame moving = wanted;
  const auto capture = [&](Part part) {
    return AcceleratorFor(device_.type).Capture(device_, [&](Stream& stream) {
      part(stream, moving, next_key);
    });
  };
  std::unique_ptr<Replay> captured = capture(main);
  apply_ = capture(apply);
  main_ = std::move(captured);
  buffers_ = std::move(buffers);
  fixed_ = std::move(wanted);
  return true;
}

void Replayer::QueueMain(const Frame& frame) {
  Stream& stream = CurrentStream(device_);
  for (const Ref<Buffer>& buffer : buffers_) buffer->NoteUse(stream);
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (ports_[i].read)
      stream.CopyBytes(buffers_[i]->data(), frame.regions[first_port_ + i], BytesOf(i));
  }
  std::vector<RandomKey> keys;
  keys.reserve(generators_.size());
  for (Generator* generator : generators_) keys.push_back(generator->Draw());
  stream.Upload(buffers_.back()->data(), keys.data(),
                std::ssize(keys) * int64_t{sizeof(RandomKey)});
  main_->Queue(stream);
}

void Replayer::CopyOut(const Frame& frame) const {
  Stream& stream = CurrentStream(device_);
  for (size_t i = 0; i < ports_.size(); ++i) {
    // Only the job's own bytes, since what lies between micro-batches is not its to write.
    for (int64_t batch = 0; ports_[i].written && batch < micro_batches_; ++batch) {
      const int64_t at = batch * fixed_.advances[i];
      stream.CopyBytes(frame.regions[first_port_ + i] + at, buffers_[i]->data() + at,
                       ports_[i].nbytes);
    }
  }
}

}  // namespace oneflow::graph
