// Flipping chosen samples. Elements are moved as unsigned integers of their size.
#include "_core/_layout.cuh"

template <typename Mask, typename Flipped, typename Plain, typename Out>
struct FlipSamplesArgs {
    const typename Plain::Type* in_base;
    const typename Mask::Type* mask_base;
    typename Out::Type* out_base;
    int64 count;
    Divisor sample_size;
    Mask mask;
    Flipped flipped;
    Plain plain;
    Out out;
};

// Copy each sample from the flipped view where its mask is set, else from the plain one.
//
// Launch:  as `fill` says.
// Assumes: N divides the size of a sample.
template <typename Mask, typename Flipped, typename Plain, typename Out, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) flip_samples(const FlipSamplesArgs<Mask, Flipped, Plain, Out> p) {
    const auto chosen = [&](int64 i) { return convert<bool>(p.mask.at(p.mask_base, p.sample_size.quotient(i))); };
    fill<N, DEPTH>(
        p.out, p.out_base, p.count,
        [&](int64 first) {
            return chosen(first) ? p.flipped.template load<N>(p.in_base, first)
                                 : p.plain.template load<N>(p.in_base, first);
        },
        [&](int64 i) { return chosen(i) ? p.flipped.at(p.in_base, i) : p.plain.at(p.in_base, i); });
}
