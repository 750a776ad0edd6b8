"""The back end: what each target's operations cost, the linearizer, and the C and CUDA renderers."""

from eqsat.codegen.c import render_c
from eqsat.codegen.cuda import render_cuda
from eqsat.codegen.listing import render_linear

__all__ = ["render_c", "render_cuda", "render_linear"]
