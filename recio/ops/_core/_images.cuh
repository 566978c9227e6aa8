// What the image kernels share. _images.py writes the words of these structs.
// Rows and columns are 32-bit, which the host has checked; offsets are 64-bit.
#pragma once
#include "_layout.cuh"

// Pixels are computed in float, unless they are double.
template <typename T>
struct RealOf {
    using Type = float;
};
template <>
struct RealOf<double> {
    using Type = double;
};

INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double multiply_add(double a, double b, double c) { return fma(a, b, c); }

template <typename T, typename Real>
INLINE T to_pixel(Real value) {
    if constexpr (is_same<T, uint8>)
        return uint8(fminf(fmaxf(rintf(value), 0.0f), 255.0f));
    else
        return convert<T>(value);
}

// Mirrors a coordinate into 0..size-1 without repeating the edge: c b | a b c d | c b.
INLINE int reflect(int i, int size) {
    if (i >= 0 && i < size) return i;
    if (size == 1) return 0;
    const int period = 2 * (size - 1);
    i = (i < 0 ? -i : i) % period;
    return i < size ? i : period - i;
}

struct Strides {
    int64 n, c, y, x;

    INLINE int64 offset(int64 sample, int64 channel, int64 row, int64 column) const {
        return sample * n + channel * c + row * y + column * x;
    }
};

// A thread's share of the output: a few rows of one column.
struct Strip {
    int64 n, c;
    int index, x;
};

// Numbers the strips so that neighbouring threads write neighbouring addresses.
struct Strips {
    int64 count, channels_last;
    Divisor channels, per_column, width;

    INLINE Strip locate(int64 i) const {
        Strip strip;
        if (channels_last) strip.c = channels.split(i);
        strip.x = int(width.split(i));
        strip.index = int(per_column.split(i));
        if (!channels_last) strip.c = channels.split(i);
        strip.n = i;
        return strip;
    }
};
