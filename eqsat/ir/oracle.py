"""What a pass that knows no algebra may ask about the integers at a point in a kernel."""

from __future__ import annotations

from typing import Protocol

from eqsat.ir.values import Value


class Oracle(Protocol):
    def given(self, condition: Value) -> Oracle:
        """The oracle for a place where `condition` holds too."""

    def bounds(self, value: Value) -> tuple[int, int]:
        """Inclusive bounds on an integer. Those of an `index` may lie beyond 64 bits."""

    def holds(self, condition: Value) -> bool:
        """Whether the condition is proved true."""
