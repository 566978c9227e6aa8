"""Bytes wherever they are: local, remote, cached or resident. Nothing here is public."""
