// What the parts of the extension recio._core._native share. Its contracts are in recio/_native.pyi.
#pragma once

#include <nanobind/nanobind.h>

namespace recio {

namespace nb = nanobind;

void bind_sources(nb::module_& module);
void bind_decode(nb::module_& module);
void bind_steps(nb::module_& module);

}  // namespace recio
