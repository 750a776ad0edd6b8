"""The intermediate representation: pure values, the kernels that use them, and what both mean."""
