// Normalisation by channel.
#include "../_core/_layout.cuh"

template <typename In, typename Channel, typename Out>
struct NormalizeArgs {
    const typename In::Type* in_base;
    const typename Channel::Type* table;  // each channel's offset, then each channel's scale
    typename Out::Type* out_base;
    int64 count, channels;
    In in;
    Channel channel;
    Out out;
};

// out = (in - offset) * scale
//
// Launch:  as `fill` says.
// Matches: the NumPy twin exactly, but for float32 subnormals.
template <typename In, typename Channel, typename Out, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) normalize(const NormalizeArgs<In, Channel, Out> p) {
    using Real = typename Channel::Type;
    const auto apply = [](typename In::Type value, Real offset, Real scale) {
        return convert<typename Out::Type>((convert<Real>(value) - offset) * scale);
    };
    fill<N, DEPTH>(
        p.out, p.out_base, p.count,
        [&](int64 first) {
            const auto values = p.in.template load<N>(p.in_base, first);
            const auto offsets = p.channel.template load<N>(p.table, first);
            const auto scales = p.channel.template load<N>(p.table + p.channels, first);
            Run<typename Out::Type, N> result;
#pragma unroll
            for (int k = 0; k < N; ++k) result[k] = apply(values[k], offsets[k], scales[k]);
            return result;
        },
        [&](int64 i) {
            return apply(p.in.at(p.in_base, i), p.channel.at(p.table, i), p.channel.at(p.table + p.channels, i));
        });
}
