"""The commands `recio`, `im2rec` and `rec2idx`, which docs/commands.md describes."""

__all__: list[str] = []
