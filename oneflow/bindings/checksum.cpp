#include <libdeflate.h>
#include <zlib.h>

#include "oneflow/base/host.h"
#include "oneflow/bindings/binding.h"
#include "oneflow/bindings/module.h"

namespace oneflow::python {
namespace {

PyObject* Crc32(const Arguments& a) {
  const Object holder = Own(PyMemoryView_FromObject(a.object(0)));
  const Py_buffer& view = *PyMemoryView_GET_BUFFER(holder.get());
  Require<kValueError>(PyBuffer_IsContiguous(&view, 'C') != 0, "the buffer must be contiguous");
  auto crc = static_cast<uint32_t>(a.Get<int64_t>(1));
  if (view.len > 0) {
    const HostUnlock unlock;
    crc = libdeflate_crc32(crc, view.buf, view.len);
  }
  return ToPython(crc);
}

constexpr Binding kFunctions[] = {
    {kPrivate, "_crc32(object data, int crc) -> int", "`zlib.crc32`, but faster.", Crc32},
    {kPrivate, "_crc32_combine(int first, int second, int second_nbytes) -> int",
     "The CRC-32 of two runs of bytes, from that of each.",
     [](const Arguments& a) {
       Require<kValueError>(a.Get<int64_t>(2) >= 0, "the length must not be negative");
       return ToPython(crc32_combine(a.Get<int64_t>(0), a.Get<int64_t>(1), a.Get<int64_t>(2)));
     }},
};

}  // namespace

void DefineChecksum(PyObject* module) { Define(module, kFunctions); }

}  // namespace oneflow::python
