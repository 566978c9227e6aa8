"""Filters that treat each channel alone. Each is one kernel, which reads the image once and needs no workspace."""
