"""Just below and just above 2^31 and 2^32 elements. torch checks the results, a piece at a time."""

import math

import pytest

from recio import ops

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

PIECES = 64
FLAT = [(2**31 - 1,), (2**31 + 1,), (2**32 - 1,), (2**32 + 4099,)]
GRIDS = [(2**19 - 1, 4096), (2**19 + 1, 4096), (2**20 - 1, 4096), (2**20 + 1, 4096), (29, 150_039_552)]
AXES = [(shape, 0) for shape in FLAT] + [(shape, axis) for shape in GRIDS for axis in (0, 1)]
AXES += [((2**31 + 1, 2), 0), ((2, 2**31 + 1), 1)]  # the axis itself is past 2^31
MASKS = pytest.mark.parametrize("kind", ["all", "none", "sparse"])


def sized(names, cases, bytes_per_element):
    """Parametrise over cases that start with a shape, each declaring its memory."""

    def param(shape, *rest):
        device_gib = math.ceil(math.prod(shape) * bytes_per_element / 2**30 + 0.25)
        name = "-".join(["x".join(map(str, shape)), *map(str, rest)])
        return pytest.param(
            shape, *rest, id=name, marks=pytest.mark.large(host_gib=0.5, device_gib=device_gib)
        )

    return pytest.mark.parametrize(names, [param(*(case if "," in names else [case])) for case in cases])


def pieces(*tensors, axis=None):
    """Matching pieces of the tensors, cut along `axis` or the longest one."""
    shape = tensors[0].shape
    axis = shape.index(max(shape)) if axis is None else axis
    return zip(*(tensor.tensor_split(PIECES, axis) for tensor in tensors), strict=True)


def random(shape, dtype, low, high, seed=0):
    result, generator = (
        torch.empty(shape, dtype=dtype, device="cuda"),
        torch.Generator("cuda").manual_seed(seed),
    )
    for (piece,) in pieces(result.view(-1)):
        piece.random_(low, high, generator=generator)
    return result


def mask_of(kind, shape):
    if kind != "sparse":
        return torch.full(shape, kind == "all", device="cuda")
    mask = random(shape, torch.uint8, 0, 200).eq_(0).view(torch.bool)
    mask.view(-1)[-1] = True
    return mask


def assert_recurrence(result, x, axis, step):
    """By induction, this is the whole definition of a scan."""
    length = x.shape[axis] - 1
    assert torch.equal(result.select(axis, 0), x.select(axis, 0).to(result.dtype))
    for now, before, item in pieces(
        result.narrow(axis, 1, length), result.narrow(axis, 0, length), x.narrow(axis, 1, length)
    ):
        assert torch.equal(now, step(before, item))


@sized("shape, axis", AXES, 9.5)
def test_cumsum_counts_past_32_bits(shape, axis):
    for kind in ("all", "none", "sparse"):
        x = mask_of(kind, shape)

        result = ops.cumsum(x, axis)

        assert_recurrence(result, x, axis, torch.add)
        assert kind != "all" or result.view(-1)[-1] == shape[axis]
        del x, result


@sized("shape, axis", AXES, 2.25)
def test_cumprod(shape, axis):
    x = random(shape, torch.int8, -128, 128).bitwise_or_(1)  # odd, so that the product never sticks at 0

    assert_recurrence(ops.cumprod(x, axis, torch.int8), x, axis, torch.mul)


@sized("shape, axis", AXES, 8.25)
def test_cummax_and_cummin(shape, axis):
    x = random(shape, torch.int32, 0, 2**20)
    for number, (piece,) in enumerate(pieces(x, axis=axis)):
        piece += number << 19  # so that there are new extremes up to the end

    assert_recurrence(ops.cummax(x, axis), x, axis, torch.maximum)
    assert_recurrence(ops.cummin(x.neg_(), axis), x, axis, torch.minimum)


def assert_pieces_in_order(result, expected_pieces, axis=0):
    done = 0
    for expected in expected_pieces:
        assert torch.equal(result.narrow(axis, done, expected.shape[axis]), expected)
        done += expected.shape[axis]
    assert done == result.shape[axis]


def flat_indices(mask):
    start = 0
    for (piece,) in pieces(mask.view(-1)):
        yield piece.nonzero().view(-1) + start
        start += len(piece)


@MASKS
@sized("shape", FLAT, 9.5)
def test_flatnonzero(shape, kind):
    mask = mask_of(kind, shape)

    assert_pieces_in_order(ops.flatnonzero(mask), flat_indices(mask))


@MASKS
@sized("shape", GRIDS, 17.6)
def test_nonzero_and_argwhere(shape, kind):
    mask, width = mask_of(kind, shape), shape[1]

    rows, columns = ops.nonzero(mask)
    assert_pieces_in_order(rows, (flat // width for flat in flat_indices(mask)))
    assert_pieces_in_order(columns, (flat % width for flat in flat_indices(mask)))
    del rows, columns
    rows, columns = ops.argwhere(mask).T
    assert_pieces_in_order(rows, (flat // width for flat in flat_indices(mask)))
    assert_pieces_in_order(columns, (flat % width for flat in flat_indices(mask)))


@sized("shape, axis", AXES, 1.75)
def test_count_nonzero(shape, axis):
    for kind in ("all", "none", "sparse"):
        mask = mask_of(kind, shape)
        expected = sum(piece.sum(axis) for (piece,) in pieces(mask, axis=axis) if piece.numel())

        assert torch.equal(ops.count_nonzero(mask, axis), expected)
        assert ops.count_nonzero(mask) == expected.sum()
        del mask, expected


@sized("shape, axis", AXES, 3.5)
def test_boolean_mask(shape, axis):
    x = random(shape, torch.uint8, 0, 256, seed=1)
    for kind in ("all", "none", "sparse"):
        mask = mask_of(kind, shape[axis : axis + 1])
        parts = zip(x.tensor_split(PIECES, axis), mask.tensor_split(PIECES), strict=True)
        expected = (part[(*[slice(None)] * axis, chosen)] for part, chosen in parts)

        assert_pieces_in_order(ops.boolean_mask(x, mask, axis), expected, axis)
        del mask, parts, expected


@MASKS
@sized("shape", FLAT + GRIDS[-2:], 4.5)
def test_masked_scatter(shape, kind):
    x, source = (
        random(shape, torch.uint8, 0, 256, seed=1),
        random(shape, torch.uint8, 0, 256, seed=2).view(-1),
    )
    mask = mask_of(kind, shape)

    result = ops.masked_scatter(x, mask, source)

    used = 0
    for actual, old, chosen in pieces(result.view(-1), x.view(-1), mask.view(-1)):
        assert torch.equal(actual, old.masked_scatter(chosen, source[used : used + len(old)]))
        used += int(chosen.sum())


@MASKS
@sized("shape", FLAT, 1.5)
def test_unique_consecutive_counts(shape, kind):
    mask = mask_of(kind, shape)

    values, counts = ops.unique_consecutive(mask, return_counts=True)

    starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    assert starts[-1] == shape[0]
    assert torch.equal(values, mask[starts[:-1]])
    changes, done = [], 1
    for now, before in pieces(mask[1:], mask[:-1]):
        changes.append((now != before).nonzero().view(-1) + done)
        done += len(now)
    assert torch.equal(starts[1:-1], torch.cat(changes))


@sized("shape", FLAT, 10.25)
def test_unique_consecutive_numbers_every_run(shape):
    x = random(shape, torch.int8, 0, 64).mul_(2)
    x[1::2] += 1  # so that every element starts a run

    values, inverse = ops.unique_consecutive(x, return_inverse=True)

    assert all(torch.equal(a, b) for a, b in pieces(values, x))
    assert inverse[0] == 0
    assert all(torch.equal(now, before + 1) for now, before in pieces(inverse[1:], inverse[:-1]))


@sized("shape, axis", AXES, 2.25)
def test_flip(shape, axis):
    x = random(shape, torch.uint8, 0, 256)

    result = ops.flip(x, axis)

    parts = (part.flip(axis) for part in reversed(x.tensor_split(PIECES, axis)))
    assert_pieces_in_order(result, parts, axis)


@MASKS
@sized("shape", GRIDS, 2.25)
def test_flip_per_sample(shape, kind):
    x, where = random(shape, torch.uint8, 0, 256, seed=1), mask_of(kind, shape[:1])

    result = ops.flip(x, 1, mask=where)

    for actual, part, chosen in pieces(result, x, where, axis=0):
        assert torch.equal(actual, torch.where(chosen[:, None], part.flip(1), part))


@sized("shape, axis", AXES[:-2], 3.25)
def test_comparisons(shape, axis):
    """Flat, or against a row or a column."""
    a = random(shape, torch.int8, -1, 2)
    b = random(
        [size if len(shape) == 1 or place == axis else 1 for place, size in enumerate(shape)],
        torch.int8,
        -1,
        2,
        1,
    )
    comparisons = {
        "equal": "eq",
        "not_equal": "ne",
        "less": "lt",
        "less_equal": "le",
        "greater": "gt",
        "greater_equal": "ge",
    }
    for name in [*comparisons, "logical_and", "logical_or", "logical_xor"]:
        oracle = getattr(torch, comparisons.get(name, name))

        result = getattr(ops, name)(a, b)

        assert all(torch.equal(r, oracle(x, y)) for r, x, y in pieces(result, a, b.expand(shape))), name
        del result


@sized("shape", [(28_600, 3, 224, 224)], 2.25)
def test_filters_reach_past_32_bits(shape):
    x = random(shape, torch.uint8, 0, 256)
    for apply in (lambda images: ops.gaussian_blur(images, 5), ops.sharpen):
        assert torch.equal(apply(x)[-3:], apply(x[-3:].clone()))


@pytest.mark.parametrize(("filters", "groups"), [(4, 4), (4, 1)])
@sized("shape", [(21_500, 4, 224, 224)], 4.5)
def test_conv2d_reaches_past_32_bits(shape, filters, groups):
    x, w = random(shape, torch.float16, -2, 3), random((filters, 4 // groups, 3, 3), torch.float16, -2, 3)

    result = ops.conv2d(x, w, w[:, 0, 0, 0], padding=1, groups=groups)

    for part in (slice(0, 2), slice(10_699, 10_701), slice(-2, None)):
        expected = torch.nn.functional.conv2d(
            x[part].double(), w.double(), w[:, 0, 0, 0].double(), 1, 1, 1, groups
        )
        torch.testing.assert_close(result[part].double(), expected, rtol=0, atol=0.25)
