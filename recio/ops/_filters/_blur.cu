// The Gaussian blur.
#include "../_core/_images.cuh"

template <typename T, typename Sigma>
struct BlurArgs {
    const T* in;
    const typename Sigma::Type* sigma_x_base;
    const typename Sigma::Type* sigma_y_base;
    T* out;
    int64 height, width, taps_x, taps_y;
    int64 lanes;       // channels that are interleaved in a row: all of them, or 1
    int64 tile_width;  // in elements of such a row
    Divisor tiles_x, tiles_y, planes;
    Strides in_strides, out_strides;
    Sigma sigma_x, sigma_y;
};

// Unnormalised. The middle tap is set apart so that a sigma of 0 leaves the image as it is.
template <typename Real>
INLINE void write_gaussian(Real* weights, int taps, Real sigma) {
    for (int k = threadIdx.x; k < taps; k += THREADS) {
        const Real z = Real(k - taps / 2) / sigma;
        weights[k] = k == taps / 2 ? Real(1) : exp(Real(-0.5) * z * z);
    }
}

// Both passes of a separable blur. A thread first filters ROWS rows of one column downwards, sliding
// a window through its registers, and leaves them in shared memory; then it filters them sideways.
//
// Launch:  a block for each tile of ROWS x tile_width, with shared memory for the four arrays below.
// Writes:  every element of `out`, once.
// Matches: the NumPy twin within rounding, so within one level on uint8.
template <typename T, typename Sigma, int ROWS>
__global__ void __launch_bounds__(THREADS) gaussian_blur(const BlurArgs<T, Sigma> p) {
    using Real = typename RealOf<T>::Type;
    constexpr int PITCH = ROWS + 16 / sizeof(Real);  // keeps 16-byte accesses free of bank conflicts
    const int taps_x = p.taps_x, taps_y = p.taps_y, lanes = p.lanes, halo = (taps_x - 1) * lanes;

    extern __shared__ uint4 shared[];
    Real* const staged = reinterpret_cast<Real*>(shared);  // [tile_width + halo][PITCH]
    int64* const row_offsets = reinterpret_cast<int64*>(staged + (p.tile_width + halo) * PITCH);
    Real* const weights_y = reinterpret_cast<Real*>(row_offsets + ROWS + taps_y - 1);
    Real* const weights_x = weights_y + taps_y;

    int64 n = blockIdx.x;
    const int left = p.tiles_x.split(n) * p.tile_width;
    const int top = p.tiles_y.split(n) * ROWS;
    const int64 plane = p.planes.split(n);
    const int columns = smaller(p.tile_width, p.width * lanes - left);

    write_gaussian(weights_x, taps_x, convert<Real>(p.sigma_x.at(p.sigma_x_base, n)));
    write_gaussian(weights_y, taps_y, convert<Real>(p.sigma_y.at(p.sigma_y_base, n)));
    for (int r = threadIdx.x; r < ROWS + taps_y - 1; r += THREADS)
        row_offsets[r] = reflect(top + r - taps_y / 2, p.height) * p.in_strides.y;
    __syncthreads();

    for (int u = threadIdx.x; u < columns + halo; u += THREADS) {
        const int x = reflect((left + u) / lanes - taps_x / 2, p.width);
        const T* const in = p.in + p.in_strides.offset(n, plane + (left + u) % lanes, 0, x);
        T window[2 * ROWS];
        Run<Real, ROWS> sums = {};
        Real weight_sum = 0;
#pragma unroll
        for (int j = 0; j < ROWS; ++j) window[j] = in[row_offsets[j]];
        for (int done = 0; done < taps_y; done += ROWS) {
#pragma unroll
            for (int j = 0; j < ROWS; ++j)
                window[ROWS + j] = done + j < taps_y - 1 ? in[row_offsets[done + ROWS + j]] : T{};
            Real values[2 * ROWS];
#pragma unroll
            for (int j = 0; j < 2 * ROWS; ++j) values[j] = convert<Real>(window[j]);
#pragma unroll
            for (int k = 0; k < ROWS; ++k) {
                if (done + k >= taps_y) break;
                const Real weight = weights_y[done + k];
                weight_sum += weight;
#pragma unroll
                for (int j = 0; j < ROWS; ++j) sums[j] = multiply_add(weight, values[k + j], sums[j]);
            }
#pragma unroll
            for (int j = 0; j < ROWS; ++j) window[j] = window[ROWS + j];
        }
        const Real scale = 1 / weight_sum;
#pragma unroll
        for (int j = 0; j < ROWS; ++j) sums[j] *= scale;
        store_aligned<false>(staged + u * PITCH, sums);
    }
    __syncthreads();

    for (int u = threadIdx.x; u < columns; u += THREADS) {
        Real sums[ROWS] = {}, weight_sum = 0;
        for (int k = 0; k < taps_x; ++k) {
            const Real weight = weights_x[k];
            const Run<Real, ROWS> values = load_aligned<ROWS>(staged + (u + k * lanes) * PITCH);
            weight_sum += weight;
#pragma unroll
            for (int j = 0; j < ROWS; ++j) sums[j] = multiply_add(weight, values[j], sums[j]);
        }
        const Real scale = 1 / weight_sum;
        T* const out = p.out + p.out_strides.offset(n, plane + (left + u) % lanes, top, (left + u) / lanes);
#pragma unroll
        for (int j = 0; j < ROWS; ++j)
            if (top + j < int(p.height)) out[j * p.out_strides.y] = to_pixel<T>(sums[j] * scale);
    }
}
