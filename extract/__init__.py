"""An e-graph with costs in, choices out. `extract` takes any e-graph; `fast` and `exact` take a numbered `Graph`."""

from typing import TYPE_CHECKING

from eqsat.extract.graph import ExtractionError

if TYPE_CHECKING:
    from eqsat.extract.api import Extraction, extract

__all__ = ["Extraction", "ExtractionError", "extract"]


def __getattr__(name: str) -> object:
    """Loads the API on first use, so that a caller of `fast` does not wait for a JSON parser."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from eqsat.extract import api

    return getattr(api, name)
