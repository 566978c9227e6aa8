"""The files in a tar archive, as the C++ core finds them in its headers."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from recio._core import _native
from recio._core._native import MemberKind
from recio.errors import CorruptRecordError
from recio.sources._class_folders import (
    CONTAINER_ENDINGS,
    as_file_name,
    counted_warning,
    hidden_images_warning,
    is_hidden_image,
)
from recio.sources._images import has_image_ending, is_hidden
from recio.storage._files import File
from recio.storage._parallel import Advance

REMEDY = "Copy the file again."

_STEP = 4096  # Each native call reads this many members, so that Ctrl-C is seen soon even on a slow disk.
_MOST_LINKS = 8  # A longer chain of links is taken for a circle.
_MOST_CONTENT_BYTES = 1 << 20  # This is `kMostTarContent` of native/sources/tar.hpp.
_MOST_PADDING_BYTES = 2 << 20  # Programs pad an archive with far fewer zeros than this.


class Member(NamedTuple):
    """`lead` bytes of headers start at `offset`, and have the CRC-32C `checksum`. `size` bytes of content follow.

    A link has its own name and `place`, and all else of its target.
    """

    name: str
    place: int  # This counts the files before it.
    offset: int
    lead: int
    checksum: int
    size: int
    parsed: Any = None  # This is what the caller made of the content, if it asked for it.


@dataclass
class Archive:
    """The files are in stored order, without the hidden ones."""

    files: list[Member]
    folders: list[str]
    has_links: bool
    warnings: list[str]


class _Link(NamedTuple):
    target: str
    is_hard: bool


Parse = Callable[[Member, bytes], Any]


def read_archive(file: File, wanted_endings: list[str], parse: Parse, advance: Advance) -> Archive:
    """Walk the headers. `parse` gets each small file that has one of the endings, and its content."""
    files: list[Member] = []
    folders = []
    sparse_images = []
    links: dict[int, _Link] = {}  # These are by their places among the files.
    most_zeros = 0
    member_end = 0
    offset = 0
    is_after_end = False
    while offset < file.size:
        try:
            members, offset, is_after_end = file.call(
                _native.walk_tar, file.size, offset, _STEP, wanted_endings
            )
        except ValueError as cause:
            raise _damage(file, offset, str(cause)) from None
        for kind, stored_name, start, lead, checksum, size, content in members:
            name = as_file_name(stored_name)
            most_zeros = max(most_zeros, start - member_end)
            member_end = start + lead + size
            member = Member(name, len(files), start, lead, checksum, size)
            if kind is MemberKind.FILE:
                files.append(member._replace(parsed=parse(member, content)) if content else member)
            elif kind is MemberKind.FOLDER:
                folders.append(name)
            elif kind in (MemberKind.HARD_LINK, MemberKind.SYMBOLIC_LINK):
                links[member.place] = _link(name, content, kind is MemberKind.HARD_LINK)
                files.append(member)
            elif kind is MemberKind.SPARSE_FILE and has_image_ending(name):
                sparse_images.append(name)
        advance(len(members))
    if not is_after_end:
        raise _damage(file, file.size, "the file is cut off: it has no end-of-archive marker")

    warnings = _zeros_warning(max(most_zeros, file.size - member_end))
    warnings += counted_warning(sparse_images, "image(s) are sparse files, and are left out")
    if links:
        files, dead_ends = _follow_links(files, links)
        files = [
            _parsed_anew(file, member, wanted_endings, parse) if member.place in links else member
            for member in files
        ]
        warnings += counted_warning(
            [name for name in dead_ends if not is_hidden_path(name)],
            "link(s) lead to no file in the archive, and are left out",
            "`tar --dereference` packs what links lead to.",
        )
    files, hidden_images = _without_hidden(files)
    warnings += hidden_images_warning(hidden_images)
    warnings += counted_warning(
        [member.name for member in files if member.name.endswith(CONTAINER_ENDINGS)],
        "member(s) are archives themselves, and are left out",
        "Unpack the outer one to read them.",
    )
    return Archive(files, folders, bool(links), warnings)


def _damage(file: File, offset: int, cause: str) -> CorruptRecordError:
    if offset == 0 and not _native.starts_tar(file.read(0, 512)):
        return CorruptRecordError(
            "not a tar file: it does not start with a header.", path=file.path, remedy=REMEDY
        )
    return CorruptRecordError(f"{cause}.", path=file.path, offset=offset, remedy=REMEDY)


def _zeros_warning(zeros: int) -> list[str]:
    """Zeros end an archive, so one whose download was given up after its room had been reserved looks whole."""
    if zeros <= _MOST_PADDING_BYTES:
        return []
    return [
        f"it has {zeros:,} bytes of zeros where members could be, as an unfinished download has. {REMEDY}"
    ]


def _link(name: str, target: bytes, is_hard: bool) -> _Link:
    base = "" if is_hard else posixpath.dirname(name)
    path = posixpath.join(base, as_file_name(target.decode(errors="surrogateescape")))
    return _Link(posixpath.normpath(path), is_hard)


def _follow_links(files: list[Member], links: dict[int, _Link]) -> tuple[list[Member], list[str]]:
    """Return the files with each link in its target's stead, and the names of the links that lead to no file.

    A name may come twice. A hard link then means the latest file before itself, and a symbolic one the last of all.
    """
    places: dict[str, int] = {}
    targets: dict[int, int | None] = {}
    for member in files:
        if member.place in links and links[member.place].is_hard:
            targets[member.place] = places.get(links[member.place].target)
        places[posixpath.normpath(member.name)] = member.place
    for place, link in links.items():
        if targets.get(place) is None:
            targets[place] = places.get(link.target)

    followed = []
    dead_ends = []
    for member in files:
        target: int | None = member.place
        for _ in range(_MOST_LINKS):
            if target in targets:
                target = targets[target]
        if target is None or target in targets:
            dead_ends.append(member.name)
        else:
            followed.append(files[target]._replace(name=member.name, place=member.place))
    return followed, dead_ends


def _parsed_anew(file: File, link: Member, wanted_endings: list[str], parse: Parse) -> Member:
    """What a link's content means depends on the link's own ending, which its target need not share."""
    is_wanted = link.name.lower().endswith(tuple(wanted_endings)) and 0 < link.size <= _MOST_CONTENT_BYTES
    parsed = parse(link, file.read(link.offset + link.lead, link.size)) if is_wanted else None
    return link._replace(parsed=parsed)


def is_hidden_path(path: str) -> bool:
    return any(is_hidden(part) for part in path.split("/") if part not in (".", ".."))


def _without_hidden(files: list[Member]) -> tuple[list[Member], list[str]]:
    """Leave out hidden files, and those in hidden folders, unless the whole archive is of such a folder.

    It also returns the names of the hidden images in the folders that count.
    """
    is_folder_hidden: dict[str, bool] = {}
    named = []
    visible = []
    hidden_images = []
    for member in files:
        folder, _, file_name = member.name.rpartition("/")
        if folder not in is_folder_hidden:
            is_folder_hidden[folder] = is_hidden_path(folder)
        if not file_name.startswith("."):
            named.append(member)
            if not is_folder_hidden[folder]:
                visible.append(member)
        elif is_hidden_image(file_name) and not is_folder_hidden[folder]:
            hidden_images.append(member.name)
    return visible or named, hidden_images
