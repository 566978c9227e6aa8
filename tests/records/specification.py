"""A reader that follows docs/formats.md, and shares only the checksum with recio."""

import struct

from records.recfiles import MAGIC

from recio._core._native import crc32c


def payloads_of(rec):
    """Each record's offset, size and payload."""
    at, start, parts = 0, 0, []
    while at < len(rec):
        magic, word = struct.unpack_from("<4sI", rec, at)
        kind, length = word >> 29, word % (1 << 29)
        assert magic == MAGIC
        assert not any(rec[at + 8 + length :][: -length % 4])
        parts.append(rec[at + 8 :][:length])
        at += 8 + length + -length % 4
        if kind in (0, 3):
            yield start, at - start, MAGIC.join(parts)
            start, parts = at, []


def parse_jpeg(jpeg):
    """Where the scan starts, the size, each component's sampling and tables, and the restart interval."""
    at, codes, interval = 2, {}, 0
    while True:
        marker, length = struct.unpack_from(">xBH", jpeg, at)
        body, at = jpeg[at + 4 : at + 2 + length], at + 2 + length
        if marker == 0xC0:
            size, sampling = struct.unpack_from(">xHH", body), [divmod(byte, 16) for byte in body[7::3]]
        elif marker == 0xDD:
            interval = int.from_bytes(body, "big")
        elif marker == 0xC4:
            code, symbols, table = 0, iter(body[17:]), codes.setdefault(body[0], {})
            for bits, count in enumerate(body[1:17], 1):
                table |= {f"{code + i:0{bits}b}": next(symbols) for i in range(count)}
                code = (code + count) * 2
        elif marker == 0xDA:
            tables = [(codes[byte >> 4], codes[16 + byte % 16]) for byte in body[2:-3:2]]
            return at, size, sampling, tables, interval


class Bits:
    def __init__(self, scan):
        self.scan, self.at = scan, 0

    def take(self, count):
        bits = ""
        for _ in range(count):
            byte = self.scan[self.at // 8]
            bits += f"{byte:08b}"[self.at % 8]
            self.at += 9 if byte == 0xFF and self.at % 8 == 7 else 1  # past a stuffed zero
        return bits

    def symbol(self, table):
        code = ""
        while code not in table:
            code += self.take(1)
        return table[code]

    def block(self, dc, ac):
        """Passes a block, and returns its DC difference."""
        bits, place = self.take(self.symbol(dc)), 1
        while place < 64 and (symbol := self.symbol(ac)):
            self.take(symbol % 16)
            place += symbol // 16 + 1
        return int(bits or "0", 2) - (bits[:1] == "0") * (2 ** len(bits) - 1)


def image_start(payload):
    return 24 + 4 * struct.unpack_from("<I", payload)[0]


def entry_of(payload, start):
    """The entry of the bytes in which an image begins at `start`, without its own checksum."""
    head = struct.pack("<II", crc32c(payload), len(payload))
    if not payload.startswith(b"\xff\xd8", start):
        return head + bytes(12)
    scan, (height, width), sampling, tables, interval = parse_jpeg(payload[start:])
    scan, (across, down) = start + scan, sampling[0]
    step, columns = 8 if len(tables) == 1 else 4 // across, -(-width // (8 * across))
    bits, predictors, points = Bits(payload[scan:]), [0, 0, 0], []

    def point():
        return bits.at + sum(value % 4096 << 28 + 12 * i for i, value in enumerate(predictors))

    for mcu in range(columns * -(-height // (8 * down))):
        if interval and mcu and mcu % interval == 0:
            bits.take(-bits.at % 8)
            bits.at, predictors = bits.at + 16, [0, 0, 0]
        if mcu % columns % step == 0:
            points.append(point())
        for component, (h, v) in enumerate(sampling):
            predictors[component] += sum(bits.block(*tables[component]) for _ in range(h * v))
    return head + struct.pack(f"<III{len(points) + 1}Q", scan, crc32c(payload[:scan]), step, *points, point())
