#pragma once

#include "oneflow/bindings/convert.h"

// The `placement` and `sbp` arguments of factories. Null stands for one that was not given.
namespace oneflow::python {

// Where the result goes. `device` is the factory's own argument. Unless `has_model`, as
// `zeros_like` does, global_mode or else the default device applies.
std::optional<Device> FactoryDevice(PyObject* placement, PyObject* sbp,
                                    std::optional<Device> device, bool has_model);
// The result of a factory that was given those, spread as they say.
Tensor SpreadNew(const Tensor& result, PyObject* sbp, std::optional<Device> device, bool has_model);

}  // namespace oneflow::python
