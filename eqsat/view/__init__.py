"""A run of the optimizer as one HTML page."""

from eqsat.view.page import Page, view

__all__ = ["Page", "view"]
