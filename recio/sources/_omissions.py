"""The words in which scans of folders and of tar files report what they have passed over."""

from __future__ import annotations

from collections.abc import Sequence

from recio.sources._images import has_image_ending

METADATA_NAMES = ("metadata.csv", "metadata.jsonl")
# A file with one of these endings may hold images of its own.
CONTAINER_ENDINGS = (".tar", ".tar.gz", ".tgz", ".zip", ".rec", ".parquet")


def counted_warning(names: Sequence[str], statement: str, remedy: str = "") -> list[str]:
    """Return one warning that counts the names and quotes the first, or none if there are no names."""
    if not names:
        return []
    return [f"{len(names):,} {statement}. The first is {names[0]!r}. {remedy}".rstrip()]


def is_hidden_image(file_name: str) -> bool:
    """macOS keeps each file's attributes in one whose name starts with "._", and that is no image."""
    return file_name.startswith(".") and not file_name.startswith("._") and has_image_ending(file_name)


def hidden_images_warning(names: Sequence[str]) -> list[str]:
    return counted_warning(names, "image(s) are hidden by a dot at the start of the name, and are left out")
