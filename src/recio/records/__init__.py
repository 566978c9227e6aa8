"""Reading the formats that docs/formats.md specifies. Nothing here is public under this package's name.

From the bottom up:

    storage   _storage (local files, and the way to all others), _remote/, _disk_cache, _readers, _spans
    formats   _format (.rec), _idx, _lst, _seek, _classes, _labels
    one file  _survey (its records), _samples (which of them count), _damage, _shard
    datasets  _dataset, which the loader reads, and _record_file, which is `recio.RecordFile`
"""

__all__: list[str] = []
