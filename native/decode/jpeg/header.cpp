#include "decode/jpeg/header.hpp"

#include <array>
#include <cstring>
#include <string_view>

namespace recio {
namespace {

int big_endian(const uint8_t* p) { return p[0] << 8 | p[1]; }

bool starts_with(Bytes bytes, const char* prefix, size_t length) {
    return bytes.size >= length && std::memcmp(bytes.data, prefix, length) == 0;
}

// The orientation tag of the first directory of a TIFF structure; 0 if it has none.
int exif_orientation(Bytes tiff) {
    if (tiff.size < 8) return 0;
    const bool little = tiff.data[0] == 'I';
    auto number = [&](size_t at, int width) {
        uint32_t value = 0;
        for (int i = 0; i < width; ++i) value = value << 8 | tiff.data[at + (little ? width - 1 - i : i)];
        return value;
    };
    const size_t directory = number(4, 4);
    if (directory > tiff.size - 2) return 0;
    size_t at = directory + 2;
    for (uint32_t left = number(directory, 2); left && at + 12 <= tiff.size; --left, at += 12) {
        if (number(at, 2) != 0x0112) continue;
        const uint32_t value = number(at + 8, number(at + 2, 2) == 4 ? 4 : 2);
        return value >= 1 && value <= 8 ? int(value) : 1;
    }
    return 0;
}

// Whether XMP metadata gives an orientation that turns or mirrors the image.
bool xmp_turns(Bytes xmp) {
    const std::string_view text(reinterpret_cast<const char*>(xmp.data), xmp.size);
    for (const std::string_view key : {"tiff:Orientation=\"", "tiff:Orientation>"})
        if (const size_t at = text.find(key); at != text.npos && text.substr(at + key.size(), 1) > "1") return true;
    return false;
}

// `spec` is 16 counts and then the symbols.
bool make_table(const uint8_t* spec, bool dc, HuffmanTable& table) {
    table = {};
    int code = 0, total = 0;
    for (int length = 1; length <= 16; ++length, code <<= 1) {
        table.offset[length] = total - code;
        code += spec[length - 1];
        total += spec[length - 1];
        if (code >= 1 << length) return false;  // the all-ones code is reserved
        table.limit[length] = uint32_t(code) << (16 - length);
    }
    std::memcpy(table.values, spec + 16, total);
    for (int i = 0; dc && i < total; ++i)
        if (table.values[i] > 15) return false;
    return true;
}

const auto kNatural = [] {
    std::array<uint8_t, 64> order;
    for (int k = 0; k < 64; ++k) order[k] = uint8_t(natural_order(k));
    return order;
}();

class Parser {
public:
    explicit Parser(JpegHeader& header) : header_(header), frame_(header.frame) {
        frame_ = {};
        header_.orientation = 1;
    }

    // False to refuse the image.
    bool take(int marker, Bytes body) {
        switch (marker) {
            case 0xC0:
            case 0xC1:
                return take_frame(body);
            case 0xC4:
                return take_huffman(body);
            case 0xDB:
                return take_quant(body);
            case 0xDA:
                return take_scan(body);
            case 0xDD:
                if (body.size == 2) frame_.restart_interval = big_endian(body.data);
                return body.size == 2;
            case 0xE0:
                jfif_ |= body.size >= 14 && starts_with(body, "JFIF\0", 5);
                return true;
            case 0xE1:
                if (!exif_ && starts_with(body, "Exif\0\0", 6)) {
                    exif_ = true;
                    exif_tag_ = exif_orientation({body.data + 6, body.size - 6});
                    header_.orientation = greater(exif_tag_, 1);
                }
                xmp_turns_ |= starts_with(body, "http://ns.adobe.com/xap/1.0/", 29) && xmp_turns(body);
                return true;
            case 0xEE:
                if (body.size >= 12 && starts_with(body, "Adobe", 5)) adobe_transform_ = body.data[11];
                return true;
            default:
                return (marker >= 0xE0 && marker <= 0xEF) || marker == 0xFE;
        }
    }

private:
    bool take_frame(Bytes body) {
        const uint8_t* p = body.data;
        if (components_ || body.size < 6 || p[0] != 8) return false;
        const int count = frame_.components = p[5];
        if ((count != 1 && count != 3) || body.size != size_t(6 + 3 * count)) return false;
        components_ = p + 6;
        frame_.height = big_endian(p + 1);
        frame_.width = big_endian(p + 3);
        const int64_t pixels = int64_t(frame_.width) * frame_.height;
        if (pixels == 0 || pixels > kMaxPixels || greater(frame_.width, frame_.height) > kMaxJpegSide) return false;
        const int h = p[7] >> 4, v = p[7] & 15, most = count == 1 ? 4 : 2;
        if (h < 1 || v < 1 || h > most || v > most) return false;
        if (count == 3 && (p[10] != 0x11 || p[13] != 0x11 || p[6] == p[9] || p[6] == p[12] || p[9] == p[12]))
            return false;
        frame_.h = count == 1 ? 1 : h;  // a lone component is not interleaved, whatever its factors
        frame_.v = count == 1 ? 1 : v;
        frame_.mcus_x = ceil_div(frame_.width, 8 * frame_.h);
        frame_.mcus_y = ceil_div(frame_.height, 8 * frame_.v);
        frame_.segment_mcus = count == 1 ? 8 : 4 / frame_.h;
        frame_.segments_x = ceil_div(frame_.mcus_x, frame_.segment_mcus);
        return true;
    }

    bool take_huffman(Bytes body) {
        for (size_t at = 0; at < body.size;) {
            const uint8_t* p = body.data + at;
            if (body.size - at < 17 || (p[0] & ~0x13)) return false;
            size_t total = 0;
            for (int i = 1; i <= 16; ++i) total += p[i];
            at += 17 + total;
            if (total > 256 || at > body.size) return false;
            huffman_[p[0] >> 4][p[0] & 3] = p + 1;
        }
        return true;
    }

    bool take_quant(Bytes body) {
        for (size_t at = 0; at < body.size;) {
            const uint8_t* p = body.data + at;
            at += p[0] >> 4 ? 129 : 65;
            if ((p[0] & ~0x13) || at > body.size) return false;
            quant_[p[0] & 3] = p;
        }
        return true;
    }

    bool is_ycbcr() const {
        if (jfif_) return true;
        if (adobe_transform_ >= 0) return adobe_transform_ != 0;
        return !(components_[0] == 'R' && components_[3] == 'G' && components_[6] == 'B');
    }

    bool take_scan(Bytes body) {
        const int count = frame_.components;
        const uint8_t* p = body.data;
        if (xmp_turns_ && !exif_tag_) return false;  // Pillow then follows the XMP, and OpenCV does not
        if (!components_ || body.size != size_t(4 + 2 * count) || p[0] != count) return false;
        if (std::memcmp(p + 1 + 2 * count, "\x00\x3F\x00", 3) != 0 || (count == 3 && !is_ycbcr())) return false;
        for (int c = 0; c < count; ++c) {
            const uint8_t* component = components_ + 3 * c;
            if (p[1 + 2 * c] != component[0] || component[2] > 3 || !quant_[component[2]]) return false;
            const uint8_t* table = quant_[component[2]];
            for (int k = 0; k < 64; ++k)
                header_.quant[c][kNatural[k]] = uint16_t(table[0] >> 4 ? big_endian(table + 1 + 2 * k) : table[1 + k]);
        }
        HuffmanSet& set = header_.huffman;
        set.count = 0;
        for (int ac = 0; ac < 2; ++ac) {
            int slots[4] = {-1, -1, -1, -1};
            for (int c = 0; c < count; ++c) {
                const int id = ac ? p[2 + 2 * c] & 15 : p[2 + 2 * c] >> 4;
                if (id > 3 || !huffman_[ac][id]) return false;
                if (slots[id] < 0 && !make_table(huffman_[ac][id], !ac, set.tables[slots[id] = set.count++]))
                    return false;
                (ac ? frame_.ac_table : frame_.dc_table)[c] = uint8_t(slots[id]);
            }
            if (!ac) set.dc_count = set.count;
        }
        return true;
    }

    JpegHeader& header_;
    Frame& frame_;
    const uint8_t* components_ = nullptr;  // id, sampling and quantisation table of each
    const uint8_t* huffman_[2][4] = {};
    const uint8_t* quant_[4] = {};
    bool jfif_ = false, exif_ = false, xmp_turns_ = false;
    int adobe_transform_ = -1, exif_tag_ = 0;
};

}  // namespace

bool parse_header(Bytes image, JpegHeader& header) {
    if (!starts_with(image, "\xFF\xD8", 2)) return false;
    Parser parser(header);
    for (size_t at = 2; image.size - at >= 4 && image.data[at] == 0xFF;) {
        const int marker = image.data[at + 1];
        if (marker == 0xFF) {  // fill byte
            ++at;
            continue;
        }
        const size_t length = big_endian(image.data + at + 2);
        if (length < 2 || length > image.size - at - 2) return false;
        if (!parser.take(marker, {image.data + at + 4, length - 2})) return false;
        at += 2 + length;
        if (marker == 0xDA) {
            header.scan_offset = at;
            return true;
        }
    }
    return false;
}

bool same_tables(const HuffmanSet& a, const HuffmanSet& b) { return std::memcmp(&a, &b, used_size(a)) == 0; }

bool same_layout(const Frame& a, const Frame& b) {
    return a.h == b.h && a.v == b.v && a.components == b.components && !std::memcmp(a.dc_table, b.dc_table, 3) &&
           !std::memcmp(a.ac_table, b.ac_table, 3);
}

}  // namespace recio
