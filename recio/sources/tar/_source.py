"""A tar file as a source.

Its table comes from a scan of the headers, which is cached, or is borrowed from a seek file. Each read checks the
member's headers against the table, so a tar that has changed gives an error and never another sample's bytes or
name. With a borrowed table, each read checks the member that holds the label too. Where even that would not prove
the label and the name, a local file is scanned instead.
"""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recio._core._native import Packing, crc32c, starts_tar
from recio.errors import DecodeError, StorageError
from recio.sources._class_folders import METADATA_NAMES, counted_warning, strays_warning
from recio.sources._label_values import parse_labels
from recio.sources._labels import NO_LABEL, Labels
from recio.sources._progress import ScanProgress
from recio.sources._seek import SeekEntries, SeekPlaces, content_digest, open_seek_file
from recio.sources._source import Opening, SampleTable, Source, SourceSpec, StoredNames, packed_size
from recio.sources._table_cache import FileScan
from recio.sources._table_file import Columns, Table, TableFile, UnusableTableError, string_columns
from recio.sources.recordio._format import MAX_PAYLOAD
from recio.sources.tar._grouping import group_samples
from recio.sources.tar._labelling import LabelMembers, label_by_class_folder
from recio.sources.tar._members import read_archive
from recio.storage._extents import Extents
from recio.storage._files import File
from recio.storage._paths import beside
from recio.storage._strings import Strings

_UINT32_COLUMNS = ("sizes", "leads", "checksums", "label_sizes", "label_checksums")


def scan_tar(file: File, image: str | None, label: str | None, progress: ScanProgress) -> Table:
    label_members = LabelMembers(label, file.path)
    archive = read_archive(file, label_members.endings, label_members.parse, progress.advance)
    grouping = group_samples(archive.files, image, file.path)
    samples = grouping.samples
    warnings = archive.warnings + grouping.warnings
    if giant := next((sample.image for sample in samples if sample.image.size > MAX_PAYLOAD), None):
        cause = f"its member {giant.name!r} has {giant.size:,} bytes, and the limit for an image is {MAX_PAYLOAD:,}."
        raise DecodeError(cause, path=file.path, offset=giant.offset, remedy="Remove it from the archive.")

    class_depth = None
    if found := label_members.find(grouping):
        values, holders = found
        labels = parse_labels(values, [sample.name for sample in samples], file.path)
    else:
        warnings += counted_warning(
            [each.name for each in archive.files if each.name.rpartition("/")[2] in METADATA_NAMES],
            "metadata file(s) are ignored, since they give labels only in a folder",
            "Unpack the archive to use them.",
        )
        labels, depth = label_by_class_folder(archive, samples)
        if labels.classes:
            class_depth = depth
            has_class = labels.values != NO_LABEL
            warnings += strays_warning([sample.image.name for sample in compress(samples, ~has_class)])
            samples = list(compress(samples, has_class))
            labels = labels._replace(values=labels.values[has_class])
        holders = [None] * len(samples)

    images = [sample.image for sample in samples]
    columns: Columns = {
        "offsets": np.array([member.offset for member in images], np.int64),
        "sizes": np.array([member.lead + member.size for member in images], np.uint32),
        "leads": np.array([member.lead for member in images], np.uint32),
        "checksums": np.array([member.checksum for member in images], np.uint32),
        **string_columns("names", Strings.of(sample.name for sample in samples)),
        "labels": labels.values,
        "label_offsets": np.array([each.offset if each else 0 for each in holders], np.int64),
        "label_sizes": np.array([each.lead + each.size if each else 0 for each in holders], np.uint32),
        "label_checksums": np.array([each.parsed.checksum if each else 0 for each in holders], np.uint32),
    }
    facts = {
        "format": "tar",
        "image": image,
        "label": label,
        "classes": labels.classes,
        "class_depth": class_depth,
        "has_links": archive.has_links,
        "warnings": warnings + labels.warnings,
        "digest": content_digest(file).hex(),
    }
    return Table(facts, columns)


class TarSource(Source):
    format = "tar"
    file: File
    class_depth: int | None  # If folders give the classes, this many folders lie above them.

    @staticmethod
    def recognises(start: bytes) -> bool:
        return starts_tar(start)

    def __init__(self, file: File, spec: SourceSpec, opening: Opening) -> None:
        self.spec = spec.anywhere()
        self.path = file.path
        self.file = file
        self._scan = FileScan(file, [self.format, spec.image, spec.label], opening.copy_limit)
        table = self._scan.load()
        self.digest = content_digest(file) if table is None else bytes.fromhex(table.facts["digest"])
        self.seek_places = SeekPlaces.of(beside(file.path, ".seek"), self.digest)
        seek_paths = self.seek_places.existing(spec.seek)
        self.entries, complaints = open_seek_file(
            seek_paths, self.format, self.digest, opening.copy_limit, self._parse_seek_file, file.path
        )

        self._is_borrowed = False
        if table is None and self.entries is not None and self._may_borrow(self.entries.seek):
            table = self.entries.seek.table
            self._is_borrowed = True
        self._stored = table = table or self._scanned(opening.progress)
        columns = table.columns
        if self.entries is not None:
            self.entries.match_offsets(self.entries.seek.table.columns["offsets"], columns["offsets"])
        self.table = self._sample_table(table)
        self.class_depth = table.facts.get("class_depth")
        self.identity = self.digest + f"tar,{len(self)},{crc32c(columns['offsets'])};".encode()
        self.warnings = [f"{file.path}: {warning}" for warning in table.facts["warnings"]] + complaints

    def _scanned(self, progress: ScanProgress) -> Table:
        return self._scan.load_or_scan(
            lambda: scan_tar(self.file, self.spec.image, self.spec.label, progress), progress
        )

    def _parse_seek_file(self, seek: TableFile) -> SeekEntries:
        table = seek.table
        count = len(table.column("offsets", np.int64, None))
        table.column("label_offsets", np.int64, count)
        table.strings("names", count)
        for name in _UINT32_COLUMNS:
            table.column(name, np.uint32, count)
        # The sizes bound what a reader allocates.
        largest = max(table.columns[name].max(initial=0) for name in ("sizes", "label_sizes"))
        if (
            largest > self.file.size
            or not _has_valid_labels(table, count)
            or not _are_texts(table.facts.get("warnings"))
            or not isinstance(table.facts.get("class_depth"), int | None)
        ):
            raise UnusableTableError("is damaged")
        return SeekEntries(seek, count)

    def _may_borrow(self, seek: TableFile) -> bool:
        """A table is borrowed only if reading a sample proves all that the table says of that sample."""
        facts = seek.table.facts
        if (facts.get("image"), facts.get("label")) != (self.spec.image, self.spec.label):
            return False
        return _is_proved_by_reading(seek.table) and not self._is_newer_than(seek)

    def _is_newer_than(self, seek: TableFile) -> bool:
        """A tar that is newer than its seek file may well have changed."""
        if self.file.is_remote or seek.file.is_remote:
            return False
        return self.file.status.st_mtime_ns > seek.file.status.st_mtime_ns

    def _sample_table(self, table: Table) -> SampleTable:
        columns = table.columns
        images = Extents(
            self.file,
            Packing.PLAIN,
            columns["offsets"],
            columns["sizes"],
            leads=columns["leads"],
            checksums=columns["checksums"],
        )
        witnesses = Extents(
            self.file,
            Packing.PLAIN,
            columns["label_offsets"],
            columns["label_sizes"],
            leads=columns["label_sizes"],
            checksums=columns["label_checksums"],
        )
        return SampleTable(
            count=len(columns["offsets"]),
            images=images,
            names=StoredNames(table.strings("names")),
            labels=columns["labels"],
            classes=table.facts.get("classes"),
            witnesses=witnesses if self._is_borrowed else None,
        )

    def _confirmed(self) -> Table:
        """Return a table that was made from this very file. A borrowed one must turn out to be the same."""
        if not self._is_borrowed:
            return self._stored
        with ScanProgress(self.path, "files") as progress:
            table = self._scanned(progress)
        has_same_samples = np.array_equal(table.columns["offsets"], self._stored.columns["offsets"])
        if not has_same_samples or table.facts["classes"] != self.table.classes:
            cause = "its seek file lists other samples than it holds."
            raise StorageError(
                cause, path=self.path, remedy="Open it again, and renew that file with `recio index`."
            )
        return table

    def describe(self, row: int) -> tuple[str, int]:
        return self.path, int(self._stored.columns["offsets"][row])

    def names(self) -> list[str]:
        return self._confirmed().strings("names").to_list()

    def labels(self, may_estimate: bool = False) -> Labels:
        return Labels.of_array((self._stored if may_estimate else self._confirmed()).columns["labels"])

    def stored_sizes(self) -> NDArray[np.int64]:
        return np.array([self.file.size])

    def mean_bytes(self) -> int:
        return self.file.size // max(len(self), 1)

    def packed_bytes(self) -> int:
        return packed_size(self._stored.columns["sizes"] - self._stored.columns["leads"])

    def content_stamp(self) -> list[Any] | None:
        stamp = self.file.stamp
        return stamp and [self.file.identity, *stamp]

    def listed_image_sizes(self) -> NDArray[np.uint32] | None:
        if self.entries is None or self._is_newer_than(self.entries.seek):
            return None
        return self.entries.image_sizes()

    def seek_table(self, surveyed: Columns) -> Table:
        table = self._confirmed()
        facts = {key: value for key, value in table.facts.items() if key not in ("stamp", "digest")}
        return Table(facts, table.columns)


def _is_proved_by_reading(table: Table) -> bool:
    """Whether the members that are checked when a sample is read settle its name and its label.

    They do not if a class's number depends on which other classes there are, if a name is that of a link, whose
    own header is never read, or if some samples lack the label that others have.
    """
    has_label_member = table.columns["label_sizes"] > 0
    if table.facts.get("classes") or table.facts.get("has_links"):
        return False
    return bool(has_label_member.all() or not has_label_member.any())


def _are_texts(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _has_valid_labels(table: Table, count: int) -> bool:
    labels = table.columns.get("labels")
    if (
        labels is None
        or labels.dtype not in (np.int64, np.float64)
        or labels.ndim > 2
        or len(labels) != count
    ):
        return False
    if (classes := table.facts.get("classes")) is None:
        return 0 not in labels.shape[1:]
    is_within = labels.dtype == np.int64 and labels.ndim == 1 and labels.min(initial=0) >= NO_LABEL
    return is_within and _are_texts(classes) and bool(labels.max(initial=-1) < len(classes))
