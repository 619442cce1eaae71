#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

// Storages over files, over shared memory and over parts of one another.
namespace oneflow::python {
namespace {

Storage& Self(const Arguments& a) { return *StorageBox::Of(a.object(0)); }

[[noreturn]] void FailWithErrno() {
  PyErr_SetFromErrno(PyExc_OSError);
  ThrowPythonError();
}

// It can be handed to another process only if it keeps its file open.
class MappedBuffer final : public Buffer {
 public:
  static Ref<Buffer> Map(int file, int64_t nbytes, int flags, bool keep_file) {
    Require<kValueError>(nbytes >= 0, "cannot map ", nbytes, " bytes");
    const size_t length = std::max<int64_t>(nbytes, 1);
    void* const address = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, file, 0);
    if (address == MAP_FAILED) FailWithErrno();
    auto buffer = MakeRef<MappedBuffer>(address, length);
    if (keep_file) {
      buffer->file_ = fcntl(file, F_DUPFD_CLOEXEC, 0);
      if (buffer->file_ < 0) FailWithErrno();
    }
    return buffer;
  }

  MappedBuffer(void* address, size_t length) : Buffer(address), length_(length) {}
  ~MappedBuffer() override {
    munmap(data(), length_);
    if (file_ >= 0) close(file_);
  }

  int file() const { return file_; }

 private:
  size_t length_;
  int file_ = -1;
};

class PartBuffer final : public Buffer {
 public:
  PartBuffer(Ref<Buffer> whole, std::byte* start) : Buffer(start), whole_(std::move(whole)) {}

 private:
  Ref<Buffer> whole_;
};

PyObject* MapFile(const Arguments& a) {
  const auto nbytes = a.Get<int64_t>(1);
  // Without MAP_NORESERVE, a private mapping of a file larger than the memory is refused.
  const int flags = (a.Get<bool>(2) ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE) |
                    (a.Get<bool>(4, false) ? MAP_POPULATE : 0);
  Ref<Buffer> buffer =
      MappedBuffer::Map(static_cast<int>(a.Get<int64_t>(0)), nbytes, flags, a.Get<bool>(3, false));
  return StorageBox::New(MakeRef<Storage>(Device{}, nbytes, std::move(buffer)));
}

PyObject* Part(const Arguments& a) {
  Storage& whole = Self(a);
  const auto offset = a.Get<int64_t>(1);
  const auto nbytes = a.Get<int64_t>(2);
  Require(whole.device().is_cpu(), "the storage is on ", whole.device());
  Require(offset >= 0 && nbytes >= 0 && nbytes <= whole.nbytes() - offset, nbytes,
          " bytes at offset ", offset, " do not fit a storage of ", whole.nbytes());
  std::byte* const start = whole.data() + offset;
  return StorageBox::New(
      MakeRef<Storage>(Device{}, nbytes, MakeRef<PartBuffer>(whole.buffer(), start)));
}

int SharedFile(Storage& storage) {
  if (!storage.is_exported()) return -1;
  const auto* mapped = dynamic_cast<const MappedBuffer*>(storage.buffer().get());
  return mapped ? mapped->file() : -1;
}

PyObject* MoveTo(const Arguments& a) {
  Storage& target = *StorageBox::Of(a.object(1));
  Require(target.device().is_cpu() && target.nbytes() == Self(a).nbytes(),
          "the target must be on the CPU, and of the same size");
  Self(a).MoveTo(target.buffer());
  return None();
}

PyObject* ShareMemory(const Arguments& a) {
  Call(Import("oneflow._shared_memory", "share").get(), {a.object(0)});
  return Py_NewRef(a.object(0));
}

PyObject* FromFile(const Arguments& a) {
  const Object options = Own(TupleOf(a.Get<bool>(1, false), a.Get<int64_t>(2, 0)));
  return Call(Import("oneflow._storages", "from_file").get(),
              {a.object(0), PyTuple_GET_ITEM(options.get(), 0), PyTuple_GET_ITEM(options.get(), 1)})
      .Leak();
}

constexpr Binding kMethods[] = {
    {kStaticMethod, "from_file(object filename, bool shared=False, int nbytes=0) -> UntypedStorage",
     "Maps the first `nbytes` of a file. Writes reach it only if `shared`, which also makes it or "
     "grows it.",
     FromFile},
    {kMethod, "share_memory_(Storage self) -> UntypedStorage",
     "Moves a CPU storage to memory that other processes can map. It can then not be resized.",
     ShareMemory},
    {kMethod, "is_shared(Storage self) -> bool", "Whether it is in shared memory.",
     [](const Arguments& a) { return ToPython(SharedFile(Self(a)) >= 0); }},
    {kMethod, "_is_exported(Storage self) -> bool", "Whether something else can see its bytes.",
     [](const Arguments& a) { return ToPython(Self(a).is_exported()); }},
    {kMethod, "_move_to(Storage self, Storage target) -> None",
     "Copies the bytes to the target's memory, and lives there from now on.", MoveTo},
    {kMethod, "_part(Storage self, int offset, int nbytes) -> UntypedStorage",
     "A storage on some of these bytes. Exporting it leaves this one resizable.", Part},
    {kMethod, "_has_parts(Storage self) -> bool", "Whether a result of `_part` is alive.",
     [](const Arguments& a) {
       const Ref<Buffer>& buffer = Self(a).buffer();
       return ToPython(buffer && buffer->use_count() > 1);
     }},
    {kMethod, "_shared_file(Storage self) -> int",
     "The descriptor of the shared memory that it lies in, or -1.",
     [](const Arguments& a) { return ToPython(SharedFile(Self(a))); }},
};

constexpr Binding kFunctions[] = {
    {kPrivate,
     "_map_file(int file, int nbytes, bool shared, bool keep_file=False, bool populate=False) "
     "-> UntypedStorage",
     "A storage on the start of a file. Writes reach the file only if `shared`.", MapFile},
};

}  // namespace

void DefineHostMemory(PyObject* module) {
  Define(module, kMethods, StorageBox::type);
  Define(module, kFunctions);
}

}  // namespace oneflow::python
