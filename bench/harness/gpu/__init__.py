"""The folder that checks eqsat's CUDA on a GPU: its cases, what writes them, and the files that run them."""
