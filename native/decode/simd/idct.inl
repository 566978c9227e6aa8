// libjpeg's accurate integer inverse DCT, with its butterflies multiplied out into pairs of products.

// Runs four 8-point transforms in each lane. `in` holds their inputs in the pairs (0, 4), (2, 6), (1, 3) and (5, 7).
template <int Shift>
__attribute__((always_inline)) inline void idct_pass(const Vector in[4], int offset, Vector out[8]) {
    const Vector rounding = splat32((1 << (Shift - 1)) + (offset << Shift));
    const Vector sum = add_dot(rounding, in[0], factors(8192, 8192));
    const Vector difference = add_dot(rounding, in[0], factors(8192, -8192));
    const Vector outer = dot(in[1], factors(10703, 4433));
    const Vector inner = dot(in[1], factors(4433, -10704));
    const Vector even[4] = {add32(sum, outer), add32(difference, inner), sub32(difference, inner), sub32(sum, outer)};
    const Vector odd[4] = {
        add_dot(dot(in[2], factors(11363, 9633)), in[3], factors(6437, 2260)),
        add_dot(dot(in[2], factors(9633, -2259)), in[3], factors(-11362, -6436)),
        add_dot(dot(in[2], factors(6437, -11362)), in[3], factors(2261, 9633)),
        add_dot(dot(in[2], factors(2260, -6436)), in[3], factors(9633, -11363)),
    };
    for (int i = 0; i < 4; ++i) {
        out[i] = shift_right32(add32(even[i], odd[i]), Shift);
        out[7 - i] = shift_right32(sub32(even[i], odd[i]), Shift);
    }
}

void idct(int16_t* coefficients, const int16_t* quant, int groups, uint8_t* out, size_t stride) {
    constexpr int kValues = kVectorBytes / 2;
    for (; groups--; coefficients += 8 * kValues, out += 8 * kVectorLanes) {
        // Dequantise, and transform the columns: four of each block in each half.
        Vector halves[2][8];
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
            Vector in[4];
            for (int i = 0; i < 4; ++i) {
                const int at = (2 * i + half) * kValues;
                in[i] = multiply16(load(coefficients + at), load(quant + at));
                store(coefficients + at, splat32(0));
            }
            idct_pass<11>(in, 0, halves[half]);
        }
        Vector rows[8];
        for (int row = 0; row < 8; ++row) rows[row] = pack32(halves[0][row], halves[1][row]);

        // Transform the rows, four at a time, and store them as bytes.
#pragma GCC unroll 2
        for (int top = 0; top < 8; top += 4) {
            Vector columns[8];
            transpose32(rows[top], rows[top + 1], rows[top + 2], rows[top + 3]);
            idct_pass<18>(rows + top, 128, columns);
            const Vector left = transpose_bytes(pack16(pack32(columns[0], columns[1]), pack32(columns[2], columns[3])));
            const Vector right =
                transpose_bytes(pack16(pack32(columns[4], columns[5]), pack32(columns[6], columns[7])));
            store_halves(low32(left, right), out + top * stride, out + (top + 1) * stride);
            store_halves(high32(left, right), out + (top + 2) * stride, out + (top + 3) * stride);
        }
    }
}
