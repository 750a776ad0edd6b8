"""Equality saturation: values in, equal and cheaper values out."""
