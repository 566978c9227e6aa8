#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "decode/simd/ops.hpp"

namespace recio {

// Without a name, this returns the fastest set that the CPU has.
inline const SimdOps& simd_ops_named(const std::optional<std::string>& name = {}) {
    for (const SimdOps* simd : available_simd_ops()) {
        if (!name || *name == simd->name) return *simd;
    }
    throw std::invalid_argument("this CPU does not have the instruction set " + *name);
}

}  // namespace recio
