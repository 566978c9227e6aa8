#include "storage/cpu.hpp"

#include <cstdint>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace recio {
namespace {

#if defined(__x86_64__)
// By hand, because clang-cl does not link the library that __builtin_cpu_supports needs.
struct Registers {
    uint32_t a, b, c, d;
};

Registers cpuid(uint32_t leaf) {
    Registers r;
    __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(0));
    return r;
}

// Which kinds of register the system saves when it switches threads.
uint32_t saved_registers() {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

template <typename... Bits>
bool has(uint32_t word, Bits... bits) {
    return ((word >> bits & 1) && ...);
}

Cpu detect() {
    enum { sse42 = 20, movbe = 22, xgetbv = 27, avx = 28, f16c = 29 };              // leaf 1, ECX
    enum { bmi = 3, avx2 = 5, bmi2 = 8, avx512f = 16, dq = 17, bw = 30, vl = 31 };  // leaf 7, EBX
    enum { vbmi = 1, vnni = 11 };                                                   // leaf 7, ECX
    enum { xmm = 1, ymm = 2, masks = 5, zmm_low = 6, zmm_high = 7 };
    const Registers basic = cpuid(1), extended = cpuid(0).a >= 7 ? cpuid(7) : Registers{};
    const uint32_t saved = has(basic.c, xgetbv) ? saved_registers() : 0;
    Cpu cpu;
    cpu.crc32c = has(basic.c, sse42);
    cpu.avx2 = has(saved, xmm, ymm) && has(basic.c, movbe, avx, f16c) && has(extended.b, bmi, avx2, bmi2);
    cpu.avx512 = cpu.avx2 && has(saved, masks, zmm_low, zmm_high) && has(extended.b, avx512f, dq, bw, vl) &&
                 has(extended.c, vbmi, vnni);
    return cpu;
}
#else
Cpu detect() {
    Cpu cpu;
#if defined(__ARM_FEATURE_CRC32)
    cpu.crc32c = true;
#elif defined(__aarch64__) && defined(__linux__)
    cpu.crc32c = getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
    return cpu;
}
#endif

}  // namespace

const Cpu kCpu = detect();

}  // namespace recio
