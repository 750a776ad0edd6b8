"""Layers of networks as tensor compilers lower them: windows, masks and fused operands, all of constant sizes."""

from functools import partial
from math import prod
from random import Random

from eqsat.fuzz.cases import Case
from eqsat.fuzz.nests import check_nest, inside
from eqsat.options import Options

_MOST_WORK = 30_000  # iterations, which the interpreter runs in about a second


def layers_case(seed: int, base: Options) -> Case:
    rng = Random(f"layers {seed}")
    while (layer := _Layer(rng)).work > _MOST_WORK:
        pass
    text = layer.text()
    return Case(text, partial(check_nest, text, {}, f"layers_{seed}", base, rng))


class _Side:
    """One axis of a plane. `at` is the input's coordinate for a position and a place in the window."""

    def __init__(self, rng: Random, position: str, place: str) -> None:
        self.window, self.step = rng.choice([1, 2, 3, 3, 3, 5]), rng.choice([1, 1, 1, 2, 2, 3])
        gap, pad = rng.choice([1, 1, 1, 1, 2, -1]), rng.randrange(self.window)
        self.length, reach = rng.choice([2, 3, 5, 7, 9, 14, 19]), abs(gap) * (self.window - 1)
        self.size = max(1, self.step * (self.length - 1) + reach + 1 - pad - rng.choice([0, pad, pad]))
        self.at = f"({position} * {self.step} + {place} * {gap} + {reach * (gap < 0) - pad})"
        self.tests = [f"0 <= {self.at} < {self.size}"]
        if rng.random() < 0.12:  # the gradient of a layer with this step
            self.tests = [f"0 <= {position} - {place} < {self.size * self.step}"]
            self.tests += [f"({position} - {place}) % {self.step} == 0"]
            self.at = f"(({position} - {place}) // {self.step})"
        if rng.random() < 0.08:  # a mask that is no border
            self.tests.append(rng.choice([f"{place} != 1", f"{self.at} != 2", f"{position} + 2 * {place} > 1"]))


class _Layer:
    def __init__(self, rng: Random) -> None:
        self.rng, self.type = rng, rng.choice(["f32", "f32", "f64", "i32"])
        self.rows, self.columns = _Side(rng, "y", "u"), _Side(rng, "x", "v")
        self.is_depthwise = rng.random() < 0.3
        self.outer = {"n": rng.choice([1, 1, 2, 9]), "o": rng.choice([1, 3, 8, 9, 17])}
        self.outer |= {"y": self.rows.length, "x": self.columns.length}
        self.inner = {"c": 1 if self.is_depthwise else rng.choice([1, 2, 5]), "u": self.rows.window}
        self.inner |= {"v": self.columns.window}
        self.work = prod(self.outer.values()) * prod(self.inner.values())

    def text(self) -> str:
        rng, type_ = self.rng, self.type
        channel = ("o", self.outer["o"]) if self.is_depthwise else ("c", self.inner["c"])
        plane = [(self.rows.at, self.rows.size), (self.columns.at, self.columns.size)]
        order = rng.choice(["noyx", "noyx", "noyx", "nyxo"])
        source = [("n", self.outer["n"]), *([channel, *plane] if order == "noyx" else [*plane, channel])]
        weights, result = [("o", self.outer["o"]), *self.inner.items()], [(name, self.outer[name]) for name in order]
        sizes = {name: prod(size for _, size in axes) for name, axes in zip("abr", (source, weights, result))}
        load = (
            f"a[({_offset(source)} + {sizes['a']}) % {sizes['a']}]" if rng.random() < 0.2 else f"a[{_offset(source)}]"
        )
        body = [*self.reduction("s", load, f"b[{_offset(weights)}]"), "total = s"]
        if rng.random() < 0.25:
            body += [*self.reduction("t", load, f"b[{sizes['b'] - 1} - ({_offset(weights)})]"), "total = s * t"]
        body.append(f"r[{_offset(result)}] {rng.choice(['=', '=', '+='])} total + b[o]")
        for name in reversed(order):
            body = inside(f"for {name} in range({self.outer[name]}):", body)
        params = ", ".join(f"{name}: {type_}[{size}]" for name, size in sizes.items())
        return "\n".join(inside(f"def k({params}):", body))

    def reduction(self, total: str, load: str, weight: str) -> list[str]:
        rng, mask = self.rng, " and ".join(self.rows.tests + self.columns.tests)
        operand = rng.choice([f"({load} if {mask} else 0)"] * 3 + [f"({load} * 3 + 1 if {mask} else -2)"])
        operand = rng.choice([operand] * 4 + [f"max({operand} * 2 + b[c], 0)"])
        term = f"{operand} * {weight}"
        if rng.random() < 0.2:  # the result is padded too
            term = f"({term} if {rng.choice(['1 <= x < 6 and y > 0', 'o < 2', 'x <= y'])} else 0)"
        heads = [f"for {name} in range({length}):" for name, length in self.inner.items()]
        lines = [rng.choice([f"{total} += {term}"] * 4 + [f"{total} = max({total}, {operand})"])]
        if rng.random() < 0.15:  # a sum of masked sums
            lines = [f"part = {self.type}(0)", *inside(heads.pop(0), [f"part += {term}"])]
            lines.append(f"{total} += part if {mask} else 0")
        for head in reversed(heads):
            lines = inside(head, lines)
        first = rng.choice([f"{self.type}(0)"] * 4 + ["b[o]", f"{self.type}(x)"])
        return [f"{total} = {first}", *lines]


def _offset(axes: list[tuple[str, int]]) -> str:
    return " + ".join(f"{at} * {prod(size for _, size in axes[after:])}" for after, (at, _) in enumerate(axes, 1))
