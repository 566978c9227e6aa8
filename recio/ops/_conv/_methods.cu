// Convolution without workspace, and the bias that follows cuDNN's.
#include "../_core/_images.cuh"

template <typename T>
struct ConvArgs {
    const T* x;
    const T* w;
    const T* bias;  // may be null
    T* out;
    int64 height, width, out_height, group_channels, group_filters;
    int64 taps_y, taps_x, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x;
    int64 bias_stride;
    Divisor bundles_per_group;
    Strips strips;  // their "channels" are bundles of FILTERS filters
    Strides x_strides, w_strides, out_strides;
};

// Direct cross-correlation with zero padding. A thread keeps ROWS x FILTERS sums in registers.
//
// TAPS_Y > 0 fixes the filter's height, for a vertical stride and dilation of 1. A thread's rows
// then overlap, and it loads each once for all the taps of a column.
//
// Launch: a thread for each strip.
// Writes: every element of `out`, once.
template <typename T, int FILTERS, int ROWS, int TAPS_Y>
__global__ void __launch_bounds__(THREADS) convolve(const ConvArgs<T> p) {
    using Real = typename RealOf<T>::Type;
    if (global_thread() >= p.strips.count) return;
    const Strip strip = p.strips.locate(global_thread());
    int64 group = strip.c;
    const int64 in_group = p.bundles_per_group.split(group) * FILTERS;
    const int64 filter = group * p.group_filters + in_group;
    const int filters = smaller<int64>(FILTERS, p.group_filters - in_group);
    const int top = strip.index * ROWS;
    const int64 first_y = top * p.stride_y - p.padding_y, first_x = strip.x * p.stride_x - p.padding_x;

    Real sums[FILTERS][ROWS] = {};
    for (int64 c = 0; c < p.group_channels; ++c) {
        const T* const plane = p.x + p.x_strides.offset(strip.n, group * p.group_channels + c, 0, 0);
        for (int kx = 0; kx < int(p.taps_x); ++kx) {
            const int64 x = first_x + kx * p.dilation_x;
            const uint64 readable_rows = x >= 0 && x < p.width ? p.height : 0;
            const T* const column = plane + x * p.x_strides.x;
            const T* const taps = p.w + p.w_strides.offset(filter, c, 0, kx);
            const auto pixel = [&](int64 y) {
                return convert<Real>(uint64(y) < readable_rows ? column[y * p.x_strides.y] : T{});
            };
            const auto add_tap = [&](int ky, const Real* values) {
#pragma unroll
                for (int f = 0; f < FILTERS; ++f) {
                    const Real weight = convert<Real>(taps[(f < filters ? f : 0) * p.w_strides.n + ky * p.w_strides.y]);
#pragma unroll
                    for (int j = 0; j < ROWS; ++j) sums[f][j] = multiply_add(weight, values[j], sums[f][j]);
                }
            };
            if constexpr (TAPS_Y > 0) {
                Real window[ROWS + TAPS_Y - 1];
#pragma unroll
                for (int j = 0; j < ROWS + TAPS_Y - 1; ++j) window[j] = pixel(first_y + j);
#pragma unroll
                for (int ky = 0; ky < TAPS_Y; ++ky) add_tap(ky, window + ky);
            } else {
                for (int ky = 0; ky < int(p.taps_y); ++ky) {
                    Real values[ROWS];
#pragma unroll
                    for (int j = 0; j < ROWS; ++j) values[j] = pixel(first_y + j * p.stride_y + ky * p.dilation_y);
                    add_tap(ky, values);
                }
            }
        }
    }

    T* const out = p.out + p.out_strides.offset(strip.n, filter, top, strip.x);
#pragma unroll
    for (int f = 0; f < FILTERS; ++f) {
        if (f >= filters) break;
        const Real bias = p.bias ? convert<Real>(p.bias[(filter + f) * p.bias_stride]) : Real(0);
#pragma unroll
        for (int j = 0; j < ROWS; ++j)
            if (top + j < int(p.out_height)) out[p.out_strides.offset(0, f, j, 0)] = convert<T>(sums[f][j] + bias);
    }
}

// out += in, which is the bias broadcast to its shape.
//
// Launch: as `fill` says.
template <typename Bias, typename Out, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) add_bias(const UnaryArgs<Bias, Out> p) {
    using T = typename Out::Type;
    using Real = typename RealOf<T>::Type;
    const auto add = [](T a, T b) { return convert<T>(convert<Real>(a) + convert<Real>(b)); };
    fill<N, DEPTH>(
        p.out, p.out_base, p.count,
        [&](int64 first) {
            auto values = p.out.template load<N>(p.out_base, first);
            const auto biases = p.in.template load<N>(p.in_base, first);
#pragma unroll
            for (int k = 0; k < N; ++k) values[k] = add(values[k], biases[k]);
            return values;
        },
        [&](int64 i) { return add(p.out.at(p.out_base, i), p.in.at(p.in_base, i)); });
}
