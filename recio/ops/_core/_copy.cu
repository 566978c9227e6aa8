// Copies between strided views. Elements are moved as unsigned integers of their size.
#include "_layout.cuh"

// Launch: as `fill` says.
// Writes: every element of `out`, once.
template <typename In, typename Out, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) copy(const UnaryArgs<In, Out> p) {
    fill<N, DEPTH>(
        p.out, p.out_base, p.count, [&](int64 first) { return p.in.template load<N>(p.in_base, first); },
        [&](int64 i) { return p.in.at(p.in_base, i); });
}
