// The 3x3 filters: Sobel and sharpening.
#include "../_core/_images.cuh"

enum Stencil { SOBEL_X, SOBEL_Y, SOBEL_MAGNITUDE, SHARPEN };

template <typename In, typename Out>
struct StencilArgs {
    const In* in;
    double factor;  // of SHARPEN
    Out* out;
    int64 height;
    Strips strips;
    Strides in_strides, out_strides;
};

// Launch: a thread for each strip of ROWS rows.
// Writes: every element of `out`, once.
template <Stencil STENCIL, typename In, typename Out, int ROWS>
__global__ void __launch_bounds__(THREADS) filter_3x3(const StencilArgs<In, Out> p) {
    using Real = typename RealOf<In>::Type;
    if (global_thread() >= p.strips.count) return;
    const Strip strip = p.strips.locate(global_thread());
    const int height = p.height, width = p.strips.width.value, top = strip.index * ROWS;
    // `reflect` for a coordinate that is at most one outside, or whose value is not used.
    const auto inside = [](int i, int size) { return size == 1 ? 0 : i < 0 ? 1 : i < size ? i : size - 2; };

    const In* const in = p.in + p.in_strides.offset(strip.n, strip.c, 0, 0);
    Real v[ROWS + 2][3];
#pragma unroll
    for (int j = 0; j < ROWS + 2; ++j) {
#pragma unroll
        for (int k = 0; k < 3; ++k)
            v[j][k] = convert<Real>(
                in[inside(top + j - 1, height) * p.in_strides.y + inside(strip.x + k - 1, width) * p.in_strides.x]);
    }

    Out* const out = p.out + p.out_strides.offset(strip.n, strip.c, 0, strip.x);
#pragma unroll
    for (int j = 0; j < ROWS; ++j) {
        const int y = top + j;
        const Real *a = v[j], *b = v[j + 1], *c = v[j + 2];
        Real result;
        if constexpr (STENCIL == SHARPEN) {
            const Real box = (a[0] + a[1] + a[2]) + (b[0] + b[1] + b[2]) + (c[0] + c[1] + c[2]);
            Real smooth = (box + 4 * b[1]) * Real(1.0 / 13);
            if constexpr (is_same<In, uint8>) smooth = rintf(smooth);
            const bool border = y == 0 || y == height - 1 || strip.x == 0 || strip.x == width - 1;
            result = border ? b[1] : b[1] + Real(1 - p.factor) * (smooth - b[1]);
            if constexpr (is_same<In, uint8>) result = truncf(result);
        } else {
            const Real across = (a[2] - a[0]) + 2 * (b[2] - b[0]) + (c[2] - c[0]);
            const Real down = (c[0] - a[0]) + 2 * (c[1] - a[1]) + (c[2] - a[2]);
            result = STENCIL == SOBEL_X ? across : STENCIL == SOBEL_Y ? down : sqrt(across * across + down * down);
        }
        if (y < height) out[y * p.out_strides.y] = to_pixel<Out>(result);
    }
}
