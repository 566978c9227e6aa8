// The loops over entropy-coded bytes and bits. SimdOps in ops.hpp has their contracts.

Unstuffed unstuff(const uint8_t* in, size_t size, size_t readable, uint8_t* out) {
    size_t from = 0;
    size_t to = 0;
    while (from < size) {
        // Copy up to the next 0xFF.
        if (readable - from >= kVectorBytes) {
            const Vector bytes = load(in + from);
            store(out + to, bytes);
            const int plain_bytes = find_ff(bytes);
            if (plain_bytes == kVectorBytes) {
                from += kVectorBytes;
                to += kVectorBytes;
                continue;
            }
            from += plain_bytes;
            to += plain_bytes;
            if (from >= size) break;
        } else if (in[from] != 0xFF) {
            out[to++] = in[from++];
            continue;
        }
        // It is data if a zero follows it, and otherwise the start of a marker.
        if (from + 1 >= readable || in[from + 1] != 0) return {from, to};
        out[to++] = 0xFF;
        from += 2;
    }
    return {size, to - (from - size)};  // The last copy may have gone past `size`.
}

// Returns the hop for a code that is too long for WalkTables::single, or 0 if there is no such code.
int long_hop(const HuffmanTable& table, uint64_t bits, bool is_dc) {
    const int code = find_code(table, uint32_t(bits >> 48), 1);
    const Symbol symbol = read_symbol(code_symbol(code), is_dc);
    return code ? make_hop(code_length(code), symbol, is_dc) : 0;
}

bool walk(const WalkTables& tables, const Frame& frame, const uint8_t* stream, uint32_t end, int count,
          uint32_t& position, int* dc) {
    constexpr int kShift = 64 - WalkTables::kBits;
    constexpr int kEndOfBlock = WalkTables::kEndOfBlock;
    const int luma_blocks = luma_blocks_per_mcu(frame);
    const int mcu_blocks = blocks_per_mcu(frame);
    uint64_t at = position;
    uint64_t bits = bits_at(stream, at);
    while (count--) {
        for (int block = 0; block < mcu_blocks; ++block) {
            const int component = component_of_block(block, luma_blocks);
            const int dc_table = frame.dc_table[component];
            const int ac_table = frame.ac_table[component];

            uint32_t hop = tables.single[dc_table][bits >> kShift];
            if (!hop) {
                hop = long_hop(tables.set.tables[dc_table], bits, true);
                if (!hop) return false;
            }
            const int size = hop_advance(hop);
            bits = bits_at(stream, at);
            dc[component] += extend(int(bits >> (64 - hop_bits(hop))) & ((1 << size) - 1), size);
            bits <<= hop_bits(hop);
            at += hop_bits(hop);

            // Each load of the stream overlaps the look-up before it, and leaves enough bits for the next one.
            uint32_t filled = 1;
            const uint16_t* pairs = tables.pair[ac_table];
            do {
                hop = pairs[bits >> kShift];
                if (__builtin_expect(!hop, 0)) {
                    hop = long_hop(tables.set.tables[ac_table], bits, false);
                    if (!hop) return false;
                }
                bits = bits_at(stream, at) << hop_bits(hop);
                at += hop_bits(hop);
                filled += hop_advance(hop);
            } while (filled < 64);

            // Unless an end-of-block symbol came before the block was full, the second symbol of the last pair may
            // belong to the next block. So take that hop back, and go on with one symbol at a time.
            const bool ended_early = filled - kEndOfBlock < 64;
            if (!ended_early) {
                at -= hop_bits(hop);
                filled -= hop_advance(hop);
                bits = bits_at(stream, at);
                while (filled < 64) {
                    hop = tables.single[ac_table][bits >> kShift];
                    if (!hop) {
                        hop = long_hop(tables.set.tables[ac_table], bits, false);
                        if (!hop) return false;
                    }
                    at += hop_bits(hop);
                    filled += hop_advance(hop);
                    bits = bits_at(stream, at);
                }
                if (filled > 64 && filled < kEndOfBlock) return false;
            }
            if (at > end || exceeds_seek_point(dc[component])) return false;
        }
    }
    position = uint32_t(at);
    return true;
}

bool retrace(const WalkTables& tables, const Frame& frame, const uint8_t* stream, const uint32_t* starts, int count,
             int* dc) {
    const int luma_blocks = luma_blocks_per_mcu(frame);
    const int mcu_blocks = blocks_per_mcu(frame);
    bool out_of_range = false;
    for (int component = 0; component < frame.components; ++component) {
        const int table = frame.dc_table[component];
        const int last_block = luma_blocks + component - 1;
        const int first_block = component ? last_block : 0;
        int predictor = dc[component];
        for (int mcu = 0; mcu < count; ++mcu) {
            for (int block = first_block; block <= last_block; ++block) {
                const uint64_t bits = bits_at(stream, starts[mcu * mcu_blocks + block]);
                uint32_t hop = tables.single[table][bits >> (64 - WalkTables::kBits)];
                if (__builtin_expect(!hop, 0)) hop = long_hop(tables.set.tables[table], bits, true);
                const int mask = (1 << hop_advance(hop)) - 1;
                const int magnitude = int(bits >> (64 - hop_bits(hop))) & mask;
                predictor += magnitude - (mask & ((2 * magnitude - mask) >> 31));  // This is `extend` with no branch.
                out_of_range |= exceeds_seek_point(predictor);
            }
        }
        dc[component] = predictor;
    }
    return !out_of_range;
}

// These two move a scout or a lane on by one look-up. At a long code or a trap they change nothing and return false.
__attribute__((always_inline)) inline bool move_on(ScoutLanes& lanes, const uint8_t* stream, int lane,
                                                   uint64_t& position, uint64_t& index) {
    const uint64_t entry = lanes.table_at[index] + (bits_at(stream, position) >> (64 - WalkTables::kBits));
    const uint64_t length = lanes.length[entry];
    if (__builtin_expect(length == 0, 0)) return false;
    // Every symbol writes here, which needs no branch. The last one to do so is the next block's DC code.
    lanes.starts[lane][index / ScoutLanes::kStride] = uint32_t(position);
    position += length;
    index = (index | lanes.end_of_block[entry]) + lanes.advance[entry];
    return true;
}

__attribute__((always_inline)) inline bool move_on(Lanes& lanes, const uint8_t*, int lane, uint64_t& position,
                                                   uint64_t& index) {
    const uint64_t bits = bits_at(lanes.stream[0], position);
    const uint64_t entry = lanes.table_at[index] + (bits >> (64 - kLookupBits));
    const int64_t negated_length = lanes.negated_length[entry];
    if (__builtin_expect(negated_length == 0, 0)) return false;
    position -= negated_length;
    index = (index | lanes.end_of_block[entry]) + lanes.advance[entry];
    lanes.coefficients[lane][lanes.place[index]] = int16_t((bits >> (negated_length & 63)) + lanes.bias[entry]);
    return true;
}

// Moves the lanes on in turn until one stops, and returns that one. Folds unroll the loops over the lanes,
// because GCC 12 miscompiles an unroll pragma on a loop of one turn.
template <typename State, int... Lane>
__attribute__((noinline)) int run_lanes(State& lanes, const uint8_t* stream, std::integer_sequence<int, Lane...>) {
    // `volatile` keeps the compiler from gathering the lanes' states in vector registers.
    volatile uint32_t* stored_position = lanes.position;
    volatile uint32_t* stored_index = lanes.index;
    uint64_t position[] = {stored_position[Lane]...};
    uint64_t index[] = {stored_index[Lane]...};
    int latest_lane;
    while (((latest_lane = Lane, move_on(lanes, stream, Lane, position[Lane], index[Lane])) && ...)) {
    }
    ((stored_position[Lane] = uint32_t(position[Lane]), stored_index[Lane] = uint32_t(index[Lane])), ...);
    return latest_lane;
}

// Picks the version of run_lanes that has exactly `active` lanes.
template <int Most, typename State>
int run_active(State& lanes, const uint8_t* stream, int active) {
    if constexpr (Most > 1)
        if (active < Most) return run_active<Most - 1>(lanes, stream, active);
    return run_lanes(lanes, stream, std::make_integer_sequence<int, Most>{});
}

int scout(ScoutLanes& lanes, const uint8_t* stream, int active) { return run_active<kScouts>(lanes, stream, active); }
int decode_lanes(Lanes& lanes, int active) { return run_active<kLanes>(lanes, nullptr, active); }
