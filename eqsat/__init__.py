"""An equality-saturation optimizer for compute kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eqsat.expressions import simplify
    from eqsat.files import load_kernel, parse_kernel
    from eqsat.ir.kernel import Kernel
    from eqsat.ir.source import InputError
    from eqsat.lang.graph import parse_graph
    from eqsat.lang.specialize import specialize
    from eqsat.options import Options
    from eqsat.pipeline import Optimized, optimize
    from eqsat.runtime.decorator import kernel
    from eqsat.saturate.plain.custom import Analysis

__all__ = [
    "Analysis",
    "InputError",
    "Kernel",
    "Optimized",
    "Options",
    "kernel",
    "load_kernel",
    "optimize",
    "parse_graph",
    "parse_kernel",
    "simplify",
    "specialize",
]

# Each name is imported on first use, so that a command loads only the parts that it runs.
_HOMES = {
    "Analysis": "saturate.plain.custom",
    "InputError": "ir.source",
    "Kernel": "ir.kernel",
    "Optimized": "pipeline",
    "Options": "options",
    "kernel": "runtime.decorator",
    "load_kernel": "files",
    "optimize": "pipeline",
    "parse_graph": "lang.graph",
    "parse_kernel": "files",
    "simplify": "expressions",
    "specialize": "lang.specialize",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eqsat' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"eqsat.{_HOMES[name]}"), name)
    return found
