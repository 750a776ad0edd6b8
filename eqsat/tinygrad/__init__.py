"""A back end for tinygrad's CPU device."""
