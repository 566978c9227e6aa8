#include "decode/simd/ops.hpp"
#include "storage/cpu.hpp"

namespace recio {

extern const SimdOps avx512_ops;
extern const SimdOps avx2_ops;
extern const SimdOps portable_ops;

std::vector<const SimdOps*> available_simd_ops() {
    std::vector<const SimdOps*> sets;
#ifdef __x86_64__
    if (kCpu.avx512) sets.push_back(&avx512_ops);
    if (kCpu.avx2) sets.push_back(&avx2_ops);
#endif
    sets.push_back(&portable_ops);
    return sets;
}

}  // namespace recio
