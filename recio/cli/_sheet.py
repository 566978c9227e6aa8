"""Drawing a contact sheet."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

CELL = 160  # pixels on each side of an image's square
_GAP, _CAPTION = 6, 16


def contact_sheet(images: Sequence[NDArray[np.uint8]], captions: Sequence[str]) -> Image.Image:
    """A grid of RGB or grey images (height, width, channels), each above its caption."""
    columns = max(1, min(len(images), math.ceil(math.sqrt(2 * len(images)))))
    width, height = CELL + _GAP, CELL + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(images) / columns) * height + _GAP), "white"
    )
    draw = ImageDraw.Draw(sheet)
    for number, (pixels, caption) in enumerate(zip(images, captions, strict=True)):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        picture = fit(pixels)
        sheet.paste(picture, (left + (CELL - picture.width) // 2, top + (CELL - picture.height) // 2))
        # Pillow's own font has few other characters.
        text = " ".join(caption.split()).encode("ascii", "backslashreplace").decode()[:CELL]
        while draw.textlength(text) > CELL:
            text = text[:-3] + ".."
        draw.text((left, top + CELL + 2), text, fill="black")
    return sheet


def fit(pixels: NDArray[np.uint8]) -> Image.Image:
    """Scaled up or down to fill a cell in one direction."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")
    width, height = (max(1, round(side * CELL / max(picture.size))) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)
