"""What became of the kernels."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    """Counts distinct kernels, not calls. It keeps counting while the back end is on."""

    taken: int = 0
    cached: int = 0  # of those taken, the ones that an earlier run had optimized
    refused: Counter[str] = field(default_factory=Counter)  # those left to tinygrad, by reason

    def __str__(self) -> str:
        total = self.taken + self.refused.total()
        head = f"eqsat took {self.taken} of {total} kernel{'s' * (total != 1)}, {self.cached} from its cache"
        return "\n".join([head, *(f"  {n} left to tinygrad: {reason}" for reason, n in self.refused.most_common())])
