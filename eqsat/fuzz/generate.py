"""Random expressions and kernels as text, and inputs on which they are valid. One seed gives one result."""

from eqsat.fuzz.generate_inputs import random_arguments, random_points
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.fuzz.generate_rows import random_expression
from eqsat.fuzz.generate_threads import random_block_kernel
from eqsat.fuzz.generate_tiles import random_tile_kernel

__all__ = [
    "random_arguments",
    "random_block_kernel",
    "random_expression",
    "random_kernel",
    "random_points",
    "random_tile_kernel",
]
