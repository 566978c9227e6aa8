#pragma once

namespace recio {

// What this CPU has and the system lets a program use.
struct Cpu {
    bool crc32c = false;
    bool avx2 = false;    // with BMI, BMI2, F16C and MOVBE
    bool avx512 = false;  // all of those, and F, BW, DQ, VL, VBMI and VNNI
};

// Filled as the extension loads, so no other global's constructor may read it.
extern const Cpu kCpu;

}  // namespace recio
