"""Tar files in place: WebDataset shards, and plain archives of class folders."""
