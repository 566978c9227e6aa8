// The loops over entropy-coded bytes and bits.

Unstuffed unstuff(const uint8_t* in, size_t size, size_t readable, uint8_t* out) {
    size_t from = 0, to = 0;
    while (from < size) {
        if (readable - from >= kVectorBytes) {
            const V bytes = load(in + from);
            store(out + to, bytes);
            const int plain = find_ff(bytes);
            if (plain == kVectorBytes) {
                from += kVectorBytes, to += kVectorBytes;
                continue;
            }
            from += plain, to += plain;
            if (from >= size) break;
        } else if (in[from] != 0xFF) {
            out[to++] = in[from++];
            continue;
        }
        if (from + 1 >= readable || in[from + 1] != 0) return {from, to};
        out[to++] = 0xFF;
        from += 2;
    }
    return {size, to - (from - size)};
}

// The entry of WalkTables::single for a code that it is too short for; 0 if there is no such code.
int long_step(const HuffmanTable& table, uint64_t bits, bool dc) {
    const int code = find_code(table, uint32_t(bits >> 48), 1);
    const Symbol symbol = read_symbol(code & 255, dc);
    const int passed = symbol.ends_block ? WalkTables::kEndOfBlock : symbol.advance;
    return code ? ((code >> 8) + symbol.size) | (dc ? symbol.size : passed) << 8 : 0;
}

bool walk(const WalkTables& tables, const Frame& frame, const uint8_t* stream, uint32_t end, int count,
          uint32_t& position, int* dc) {
    constexpr int kShift = 64 - WalkTables::kBits, kEnd = WalkTables::kEndOfBlock;
    const int luma_blocks = frame.h * frame.v, blocks = luma_blocks + frame.components - 1;
    uint64_t at = position, bits = bits_at(stream, at);
    while (count--) {
        for (int block = 0; block < blocks; ++block) {
            const int c = greater(block - luma_blocks + 1, 0), dc_table = frame.dc_table[c], ac = frame.ac_table[c];
            uint32_t step = tables.single[dc_table][bits >> kShift];
            if (!step && !(step = long_step(tables.set.tables[dc_table], bits, true))) return false;
            const int size = step >> 8;
            bits = bits_at(stream, at);
            dc[c] += extend(int(bits >> (64 - (step & 63))) & ((1 << size) - 1), size);
            bits <<= step & 63, at += step & 63;

            // Each load of the stream overlaps the look-up before it, and leaves enough bits for the next one.
            uint32_t k = 1;
            const uint16_t* pairs = tables.pair[ac];
            do {
                step = pairs[bits >> kShift];
                if (__builtin_expect(!step, 0) && !(step = long_step(tables.set.tables[ac], bits, false))) return false;
                bits = bits_at(stream, at) << (step & 63);
                at += step & 63, k += step >> 8;
            } while (k < 64);
            if (k - kEnd >= 64) {  // the block is full: the second symbol of that pair may belong to the next
                at -= step & 63, k -= step >> 8;
                for (bits = bits_at(stream, at); k < 64; bits = bits_at(stream, at)) {
                    step = tables.single[ac][bits >> kShift];
                    if (!step && !(step = long_step(tables.set.tables[ac], bits, false))) return false;
                    at += step & 63, k += step >> 8;
                }
                if (k > 64 && k < kEnd) return false;
            }
            if (at > end || uint32_t(dc[c] + kMaxPredictor) > 2 * kMaxPredictor) return false;
        }
    }
    position = uint32_t(at);
    return true;
}

bool retrace(const WalkTables& tables, const Frame& frame, const uint8_t* stream, const uint32_t* starts, int count,
             int* dc) {
    const int luma_blocks = frame.h * frame.v, blocks = luma_blocks + frame.components - 1;
    bool wild = false;
    for (int c = 0; c < frame.components; ++c) {
        const int table = frame.dc_table[c], first = c ? luma_blocks + c - 1 : 0, last = luma_blocks + c - 1;
        int value = dc[c];
        for (int mcu = 0; mcu < count; ++mcu) {
            for (int block = first; block <= last; ++block) {
                const uint64_t bits = bits_at(stream, starts[mcu * blocks + block]);
                uint32_t step = tables.single[table][bits >> (64 - WalkTables::kBits)];
                if (__builtin_expect(!step, 0)) step = long_step(tables.set.tables[table], bits, true);
                const int mask = (1 << (step >> 8)) - 1, magnitude = int(bits >> (64 - (step & 63))) & mask;
                value += magnitude - (mask & ((2 * magnitude - mask) >> 31));  // `extend`, without a branch
                wild |= uint32_t(value + kMaxPredictor) > 2 * kMaxPredictor;
            }
        }
        dc[c] = value;
    }
    return !wild;
}

// One step of a scout or a lane. False, with nothing changed, at a long code or a trap.
__attribute__((always_inline)) inline bool step(ScoutLanes& lanes, const uint8_t* stream, int lane, uint64_t& position,
                                                uint64_t& index) {
    const uint64_t entry = lanes.table_at[index] + (bits_at(stream, position) >> (64 - WalkTables::kBits));
    const uint64_t length = lanes.length[entry];
    if (__builtin_expect(length == 0, 0)) return false;
    lanes.starts[lane][index / ScoutLanes::kStride] = uint32_t(position);  // the last to be written is the DC code's
    position += length;
    index = (index | lanes.end_of_block[entry]) + lanes.advance[entry];
    return true;
}

__attribute__((always_inline)) inline bool step(Lanes& lanes, const uint8_t*, int lane, uint64_t& position,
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

// Unrolled by a fold, because GCC 12 miscompiles an unroll pragma on a loop of one turn.
template <typename State, int... Lane>
__attribute__((noinline)) int run_lanes(State& lanes, const uint8_t* stream, std::integer_sequence<int, Lane...>) {
    volatile uint32_t *positions = lanes.position, *indices = lanes.index;  // keeps them out of vector registers
    uint64_t position[] = {positions[Lane]...}, index[] = {indices[Lane]...};
    int stopped;
    while (((stopped = Lane, step(lanes, stream, Lane, position[Lane], index[Lane])) && ...)) {
    }
    ((positions[Lane] = uint32_t(position[Lane]), indices[Lane] = uint32_t(index[Lane])), ...);
    return stopped;
}

template <int Most, typename State>
int run_active(State& lanes, const uint8_t* stream, int active) {
    if constexpr (Most > 1)
        if (active < Most) return run_active<Most - 1>(lanes, stream, active);
    return run_lanes(lanes, stream, std::make_integer_sequence<int, Most>{});
}

int scout(ScoutLanes& lanes, const uint8_t* stream, int active) { return run_active<kScouts>(lanes, stream, active); }
int decode_lanes(Lanes& lanes, int active) { return run_active<kLanes>(lanes, nullptr, active); }
