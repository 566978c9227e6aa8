#include "decode/simd/kernels.hpp"
#include "io/cpu.hpp"

namespace recio {

extern const Kernels avx512_kernels, avx2_kernels, portable_kernels;

std::vector<const Kernels*> available_kernels() {
    std::vector<const Kernels*> sets;
#ifdef __x86_64__
    if (kCpu.avx512) sets.push_back(&avx512_kernels);
    if (kCpu.avx2) sets.push_back(&avx2_kernels);
#endif
    sets.push_back(&portable_kernels);
    return sets;
}

}  // namespace recio
