"""RecordIO and its companion files, as docs/formats.md specifies them."""
