"""`shuffle="blocks"`: an order that is read in long runs, yet is a pure function of (key, slot).

The samples, turned by a random amount, are cut into blocks, and the blocks are shuffled. That sequence is
cut into LANES equal stretches, and the slots go round the lanes. A lane works through one block at a time,
in a scrambled order. So at any moment LANES blocks are open, and each batch draws from all of them.

Ranks take every world_size-th slot, so a rank meets only its own lanes. To serve more ranks than lanes, a
lane's turns go round the _PARTS parts of its block, such that every 2nd or 4th turn stays in one half or
quarter. A world size that divides LANES * _PARTS thus gives each rank runs that no other rank touches.

Every number here is part of the order: a change needs a new SHUFFLE_VERSION.
"""

from __future__ import annotations

import numpy as np

from recio.order._shuffles import Indices, shuffled, splitmix

LANES = 96
_PARTS = 8
_PLACE_OF_PART = np.array([0, 4, 2, 6, 1, 5, 3, 7])  # the bits reversed
_BLOCK_BYTES = 4 << 20
_MOST_SAMPLES = 1024  # in a block
_LEAST_BLOCKS = 2  # in a lane, which makes the blocks of a small dataset short

# _TURNS_BEFORE[r, p]: how many of the first r turns go to parts that lie before part p.
_TURNS_BEFORE = np.array([(_PLACE_OF_PART[:r, None] < _PLACE_OF_PART).sum(axis=0) for r in range(_PARTS)])
# Larger than any part, so that stepping by one of them visits all of the part.
_PRIMES = np.array([n for n in range(131, 2000, 2) if all(n % d for d in range(3, 45, 2))])


def block_length(count: int, nbytes: int) -> int:
    """The samples in a block, for a dataset of `count` samples in `nbytes` of .rec files."""
    return max(
        1, min(_BLOCK_BYTES * count // max(nbytes, 1), _MOST_SAMPLES, count // (LANES * _LEAST_BLOCKS))
    )


class BlockOrder:
    def __init__(self, count: int, length: int, key: int) -> None:
        self._count, self._length, self._key = count, length, key
        self._blocks = shuffled(count // length, key)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, slots: Indices) -> Indices:
        count, length = self._count, self._length
        turn, lane = np.divmod(slots, LANES)
        share, extra = divmod(count, LANES)
        lane_start = lane * share + np.minimum(lane, extra)
        block = (lane_start + turn) // length

        # The piece of that block that belongs to this lane, and the turn's place in it.
        start = np.maximum(block * length, lane_start)
        stop = np.minimum((block + 1) * length, lane_start + share + (lane < extra))
        place = start - block * length + self._scramble(lane_start + turn - start, stop - start, start)

        is_whole = block < len(self._blocks)  # a shorter block may end the sequence
        block[is_whole] = self._blocks[block[is_whole]]
        return np.asarray((block * length + place + self._key % max(count, 1)) % count)

    def _scramble(self, turn: Indices, size: Indices, piece: Indices) -> Indices:
        """A permutation of range(size) for each piece."""
        visit, part = np.divmod(turn, _PARTS)
        whole, rest = np.divmod(size, _PARTS)
        draw = (splitmix((piece * _PARTS + part).astype(np.uint64), ~self._key) >> np.uint64(1)).astype(
            np.int64
        )
        within = (visit * _PRIMES[draw % len(_PRIMES)] + (draw >> 24)) % (whole + (part < rest))
        return np.asarray(whole * _PLACE_OF_PART[part] + _TURNS_BEFORE[rest, part] + within)
