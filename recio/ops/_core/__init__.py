"""What all operators share. A call goes through these modules in order:

- `_dispatch` takes it to the operator's NumPy twin, or to a cached plan for the GPU;
- `_arrays` and `_dtypes` read its arguments, whichever framework they belong to;
- `_views` and `_images` work out how a kernel may address them, and `_out` guards an `out=`;
- `_devices` gives the framework's stream and memory, and `_launch` runs the kernel.
"""
