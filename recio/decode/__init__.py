"""From bytes and plans to pixels, on the CPU and the GPU. Nothing here is public."""
