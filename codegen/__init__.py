"""The back end: what each target's operations cost, the linearizer, and the C and CUDA renderers."""
