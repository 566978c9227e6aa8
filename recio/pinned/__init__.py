"""Devices, streams and batch memory. Nothing here is public, and importing it does not touch CUDA."""
