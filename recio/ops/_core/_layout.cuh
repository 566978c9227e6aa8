// How kernels address strided arrays. _views.py writes the words of these structs.
//
// Every kernel takes one struct of 8-byte words: first those that change with each call (pointers
// and scalars), then those of the plan. An index counts elements in C order and is always 64-bit.
#pragma once
#include "_numbers.cuh"

constexpr int THREADS = 256;  // in every block
[[maybe_unused]] constexpr int WARPS = THREADS / 32;
[[maybe_unused]] constexpr uint32 ALL_LANES = 0xffffffff;

INLINE int64 global_thread() { return int64(blockIdx.x) * THREADS + threadIdx.x; }

// Division by a multiplication, exact for 0 <= index < 2^63.
struct Divisor {
    int64 value;
    uint64 magic;
    int64 shift;

    INLINE int64 quotient(int64 index) const { return __umul64hi(magic, uint64(index) << 1) >> int(shift); }
    INLINE int64 remainder(int64 index) const { return index - quotient(index) * value; }
    // Returns the remainder and leaves the quotient in `index`.
    INLINE int64 split(int64& index) const {
        const int64 whole = index;
        index = quotient(whole);
        return whole - index * value;
    }
};

// Maps an index to an offset in elements. The innermost axis comes first.
template <int RANK>
struct Layout {
    int64 start;
    struct {
        Divisor size;
        int64 stride;
    } axes[RANK];

    INLINE int64 offset(int64 index) const {
        int64 result = start;
#pragma unroll
        for (int a = 0; a < RANK - 1; ++a) result += axes[a].size.split(index) * axes[a].stride;
        return result + index * axes[RANK - 1].stride;
    }
};

// N elements with consecutive indices, moved to and from memory in words of up to 16 bytes.
template <typename T, int N>
struct Run {
    T items[N];

    INLINE T& operator[](int k) { return items[k]; }
    INLINE const T& operator[](int k) const { return items[k]; }
};

// The widest word that moves a run of this size.
template <int BYTES>
using WordOf =
    Either<BYTES == 1, uint8, Either<BYTES == 2, uint16, Either<BYTES == 4, uint32, Either<BYTES == 8, uint2, uint4>>>>;

template <int N, typename T>
INLINE Run<T, N> load_aligned(const T* address) {
    using Word = WordOf<N * sizeof(T)>;
    constexpr int WORDS = N * sizeof(T) / sizeof(Word);
    Run<Word, WORDS> words;
#pragma unroll
    for (int w = 0; w < WORDS; ++w) words[w] = reinterpret_cast<const Word*>(address)[w];
    return bit_cast<Run<T, N>>(words);
}

// The intrinsic is for global memory only. The compiler sometimes splits a plain store up again.
template <bool GLOBAL = true, int N, typename T>
INLINE void store_aligned(T* address, const Run<T, N>& run) {
    using Word = WordOf<N * sizeof(T)>;
    constexpr int WORDS = N * sizeof(T) / sizeof(Word);
    const auto words = bit_cast<Run<Word, WORDS>>(run);
#pragma unroll
    for (int w = 0; w < WORDS; ++w) {
        if constexpr (GLOBAL)
            __stwb(reinterpret_cast<Word*>(address) + w, words[w]);
        else
            reinterpret_cast<Word*>(address)[w] = words[w];
    }
}

// What the host proved about each run that starts at a multiple of N.
enum Access {
    FORWARD,   // it is contiguous and aligned
    BACKWARD,  // the same, in reverse
    REPEAT,    // it is one element, broadcast
    STRIDED,   // nothing
    SCALAR,    // there is no memory: the pointer's own bits are the value
};

template <typename T, int RANK, Access ACCESS>
struct Operand {
    using Type = T;
    static constexpr bool IS_PACKED = RANK == 1 && ACCESS == FORWARD;
    Layout<RANK> layout;

    INLINE int64 offset(int64 index) const { return IS_PACKED ? layout.start + index : layout.offset(index); }

    INLINE T at(const T* base, int64 index) const {
        if constexpr (ACCESS == SCALAR)
            return bit_cast<Run<T, 8 / sizeof(T)>>(base)[0];
        else
            return base[offset(index)];
    }

    // Assumes: `first` is a multiple of N, and the whole run lies inside the array.
    template <int N>
    INLINE Run<T, N> load(const T* base, int64 first) const {
        if constexpr (ACCESS == FORWARD) {
            return load_aligned<N>(base + offset(first));
        } else {
            Run<T, N> run;
            if constexpr (ACCESS == BACKWARD) {
                const Run<T, N> mirrored = load_aligned<N>(base + offset(first) - (N - 1));
#pragma unroll
                for (int k = 0; k < N; ++k) run[k] = mirrored[N - 1 - k];
            } else if constexpr (ACCESS != STRIDED) {
                const T value = at(base, first);
#pragma unroll
                for (int k = 0; k < N; ++k) run[k] = value;
            } else if (RANK == 1 || layout.axes[0].size.remainder(first) + N <= layout.axes[0].size.value) {
                const T* row = base + offset(first);
#pragma unroll
                for (int k = 0; k < N; ++k) run[k] = row[k * layout.axes[0].stride];
            } else {
#pragma unroll
                for (int k = 0; k < N; ++k) run[k] = at(base, first + k);
            }
            return run;
        }
    }

    template <int N>
    INLINE void store(T* base, int64 first, const Run<T, N>& run) const {
        if constexpr (ACCESS == FORWARD) {
            store_aligned(base + offset(first), run);
        } else {
#pragma unroll
            for (int k = 0; k < N; ++k) base[offset(first + k)] = run[k];
        }
    }
};

// The argument of an element-wise kernel with one input.
template <typename In, typename Out>
struct UnaryArgs {
    const typename In::Type* in_base;
    typename Out::Type* out_base;
    int64 count;
    In in;
    Out out;
};

// The body of an element-wise kernel: out[i] = element(i) for every i below `count`.
//
// Launch: a block for every THREADS * DEPTH runs of N elements.
// `run(first)` computes N elements at once. All of a thread's loads come before its stores, so they
// are in flight together; past the end they repeat the last run, which keeps them free of branches.
template <int N, int DEPTH, typename Out, typename OfRun, typename OfElement>
INLINE void fill(const Out& out, typename Out::Type* base, int64 count, OfRun run, OfElement element) {
    const int64 whole = count & ~int64(N - 1);
    const int64 first = (int64(blockIdx.x) * DEPTH * THREADS + threadIdx.x) * N;
    if (first < whole) {
        Run<typename Out::Type, N> results[DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) results[d] = run(smaller(first + d * THREADS * N, whole - N));
#pragma unroll
        for (int d = 0; d < DEPTH; ++d)
            if (first + d * THREADS * N < whole) out.store(base, first + d * THREADS * N, results[d]);
    }
    const int64 leftover = whole + global_thread();
    if (leftover < count) base[out.offset(leftover)] = element(leftover);
}
