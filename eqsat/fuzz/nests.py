"""Nests as people write them, long enough to be reordered, and often with a dependence that forbids it."""

from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from eqsat.fuzz.cases import Case, Trial, check_meaning, during
from eqsat.fuzz.harness import Call
from eqsat.ir.evaluate import dtype
from eqsat.ir.machine import MACHINES
from eqsat.lang.kernel import parse_kernel
from eqsat.options import Options
from eqsat.pipeline import optimize
from eqsat.runtime.arguments import shape

_SIDE = 44  # of each matrix: a tile of the widest vectors, a narrower one and a few lanes more, with a border
_SIZES = (0, 1, 2, 3, 7, 9, 17, 19, 26, 33, 35, 41)
_MOST_WORK = 14_000  # iterations, which the interpreter runs in about a second
# Small caches give several blocks of rows and of steps, even at these sizes.
_CPUS = [*MACHINES.values(), *(replace(each, l2_bytes=8 << 10) for each in MACHINES.values())]


def nests_case(seed: int, base: Options) -> Case:
    rng = Random(f"nests {seed}")
    text, scalars = random_nest(rng)
    return Case(text, partial(check_nest, text, scalars, f"nests_{seed}", base, rng))


def random_nest(rng: Random) -> tuple[str, dict[str, int]]:
    """A kernel, and its scalars. Loops run over 1 to a size, so a neighbour is always inside the matrix."""
    writer = _Writer(rng)
    planes = [(each, 2) for each in (writer.sweep, writer.rows, writer.passes)]
    make, depth = rng.choice([(writer.product, 3)] * 3 + [(writer.solver, 3), *planes])
    lines = make()
    sizes = dict.fromkeys("mnp", _MOST_WORK)
    while np.prod(sorted(sizes.values())[-depth:]) > _MOST_WORK:
        sizes = {name: rng.choice(_SIZES) for name in "mnp"}
    if rng.random() < 0.35:
        lines = [f"{name} = {size}" for name, size in sizes.items()] + lines
        sizes = {}
    # A row may be too short for its loops, so that rows overlap.
    sizes["w"] = rng.choice([_SIDE, _SIDE, _SIDE - 1, 5])
    matrix, type_ = f"{_SIDE * _SIDE}" if writer.is_flat else f"{_SIDE}, {_SIDE}", writer.type
    params = [f"{name}: {type_}[{matrix}]" for name in "abc"] + [f"{name}: {type_}[{_SIDE}]" for name in "xy"]
    head = f"def k({', '.join([*params, *(f'{name}: index' for name in sizes)])}):"
    limits = " and ".join(f"0 <= {name} <= {_SIDE if name == 'w' else _SIDE - 3}" for name in sizes)
    return "\n".join([head, f"    assume({limits})", *(f"    {line}" for line in lines)]), sizes


def inside(head: str, lines: list[str]) -> list[str]:
    return [head, *(f"    {line}" for line in lines)]


class _Writer:
    def __init__(self, rng: Random) -> None:
        self.rng, self.type = rng, rng.choice(["f32", "f64", "f64", "i32"])
        self.is_flat, self.row = rng.random() < 0.4, rng.choice(["w", str(_SIDE)])

    def seldom(self, usual: str, *others: str) -> str:
        return self.rng.choice(others) if self.rng.random() < 0.2 else usual

    def at(self, name: str, row: str, column: str) -> str:
        if self.rng.random() < 0.2:
            row, column = column, row
        return f"{name}[({row}) * {self.row} + {column}]" if self.is_flat else f"{name}[{row}, {column}]"

    def near(self, name: str, row: str, column: str) -> str:
        return self.at(name, *(f"{each} + {self.rng.randint(-1, 1)}" for each in (row, column)))

    def loop(self, name: str, size: str, outer: list[str]) -> str:
        """Its bounds may follow a loop around it."""
        bounds = self.seldom(f"1, {size} + 1", f"{size}, 0, -1", f"1, {size} + 1, 2", f"2, {size}")
        if outer and self.rng.random() < 0.35:
            by = self.rng.choice(outer)
            bounds = self.rng.choice([f"1, {by}", f"1, {by} + 1", f"{by}, {size} + 1", f"{by} + 1, {size} + 1"])
        return f"for {name} in range({bounds}):"

    def term(self) -> str:
        left = self.seldom(self.at("a", "i", "r"), self.at("c", "i", "r"), self.near("a", "i", "r"), "x[r]")
        right = self.seldom(self.at("b", "r", "j"), self.at("c", "r", "j"), self.at("a", "j", "r"), "y[j]")
        masked = f"{left} * ({right} if j + r < 40 else 1)"
        return self.seldom(f"{left} * {right}", masked, f"{left} * {right} + x[i] * {self.at('a', 'r', 'j')}")

    def product(self) -> list[str]:
        """With its loops in any order, and statements between them."""
        rng, target, sizes = self.rng, self.at("c", "i", "j"), {"i": "m", "j": "n", "r": "p"}
        order = rng.choice(["ijr", "ijr", "jir", "irj", "irj", "rij", "jri"])
        heads = [self.loop(name, sizes[name], list(order[:depth])) for depth, name in enumerate(order)]
        if order[-1] == "r":
            total = rng.choice(["s", target])
            last = self.seldom(target, self.at("c", "j", "i"), self.near("c", "i", "j"), "y[j]", self.at("b", "i", "j"))
            first = self.seldom(f"{self.type}(0)", target, self.near("c", "i", "j"), "x[i]")
            steps = inside(heads[2], [f"{total} += {self.term()}"])
            if rng.random() < 0.2:  # a second loop of the reduction, which may use what the first has added up
                steps = inside(heads[2], [f"t = {rng.choice([total, 'x[r]'])}", "for q in range(2):"])
                steps.append(f"        {total} += {self.term()} * t")
            body = [f"{total} = {first}", *steps, f"{last} = {total} * 3"]
        else:
            beside = self.seldom("pass", f"x[{order[1]}] += 1", f"{self.near('c', *order[:2])} *= 3")
            body = [*inside(heads[2], [f"{target} += {self.term()}"]), beside]
        outer = self.seldom("pass", f"x[{order[0]}] *= 3", f"{self.at('c', order[0], order[0])} = 1")
        middle = inside(heads[1], body)
        return inside(heads[0], rng.choice([[outer, *middle], [*middle, outer]]))

    def solver(self) -> list[str]:
        """Each element is a sum over those that were just finished."""
        target, other = self.at("c", "i", "j"), self.rng.choice([("r", "j"), ("j", "r")])
        steps = self.rng.choice(["1, j", "1, j", "1, i", "1, j + 1", "i + 1, j", "j + 1, n + 1", "1, min(i, j)"])
        update = f"{target} -= {self.at('c', 'i', 'r')} * {self.at(self.seldom('c', 'a'), *other)}"
        first = self.seldom("pass", f"{target} += {self.near('c', 'i', 'j')}")
        body = [first, *inside(f"for r in range({steps}):", [update]), f"{target} *= {self.at('a', 'j', 'j')}"]
        return inside(self.loop("i", "m", []), inside(self.loop("j", "n", ["i"]), body))

    def sweep(self) -> list[str]:
        """Stencils in place, and loops whose accesses cross."""
        rng, lines = self.rng, []
        for _ in range(rng.randint(1, 2)):
            crossing = [self.at("c", "i", "i"), self.at("c", "i", "n + 1 - j"), self.at("c", "i", "9"), "x[j]"]
            terms = [self.seldom(self.near(rng.choice("cca"), "i", "j"), *crossing) for _ in range(rng.randint(1, 4))]
            store = f"{self.at(self.seldom('c', 'a'), 'i', 'j')} = ({' + '.join(terms)}) * y[j]"
            lines += inside("if x[j] > 0:", [store]) if rng.random() < 0.15 else [store]
        rows, columns = self.loop("i", "m", []), self.loop("j", "n", ["i"])
        if "i" in columns.partition("(")[2]:  # then j may pass n
            lines = [line.replace("n + 1 - j", "max(m, n) + 1 - j") for line in lines]
        return inside(rows, inside(columns, lines))

    def rows(self) -> list[str]:
        """Sums and recurrences along each row, which may also update what all rows share."""
        element = self.at("a", "i", "j")
        steps = [
            f"s += {element} * x[j]",
            f"y[i] += {element} * x[j]",
            f"y[j] += {element} * s",
            f"y[j // 2] += {element}",
            f"x[j] += {element} * y[i]",
            f"{self.at('c', 'i', 'j')} = s",
            f"s = max(s, {element})",
            f"s = s * x[j] + {self.near('c', 'i', 'j')}",
        ]
        body = ["s = y[i]"]
        for _ in range(self.rng.randint(1, 2)):
            body += inside(self.loop("j", "n", ["i"]), self.rng.sample(steps, self.rng.randint(1, 2)))
        return inside(self.loop("i", "m", []), [*body, f"{self.rng.choice('xy')}[i] = s"])

    def passes(self) -> list[str]:
        """Loops in a row over one range, which may use what another has left in an element or a variable."""
        rng, element = self.rng, self.at("c", "i", "j")
        maps = [f"{element} *= x[j]", f"{element} += y[i]", f"{element} = max({element}, 0)"]
        sums = [f"s += {element}", f"t += {element} * {element}", f"t = max(t, {element})"]
        hazards = [f"{element} += {self.near('c', 'i', 'j')}", f"{element} *= s", f"x[j] += {element}", "t += s"]
        between = ["t = y[1]", "y[2] = s", "s = t", "x[1] = 2", f"t = {self.at('c', '2', '2')}"]
        steps = rng.choice([maps, maps, sums])
        outer, inner, is_shared = self.loop("i", "m", []), self.loop("j", "n", ["i"]), rng.random() < 0.5
        lines = []
        for _ in range(rng.randint(2, 4)):
            head = self.seldom(inner, inner, self.loop("j", "n", []))
            loop = inside(head, [self.seldom(rng.choice(steps), *hazards)])
            lines += loop if is_shared else inside(outer, loop)
            lines.append(self.seldom("pass", *between))
        return ["s = x[0]", "t = y[0]", *(inside(outer, lines) if is_shared else lines), "x[0] = s", "y[0] = t"]


def check_nest(text: str, scalars: dict[str, int], name: str, base: Options, rng: Random) -> Trial:
    kernel, generator = replace(parse_kernel(text), name=name), np.random.default_rng(rng.getrandbits(64))
    args: dict[str, Any] = dict(scalars)
    for buffer in kernel.buffers:
        # Small factors keep sums finite, and a float sum in another order differs in its last bits.
        scale = 0.4 if buffer.type.is_float else 9
        args[buffer.name] = generator.uniform(-scale, scale, shape(buffer, scalars)).astype(dtype(buffer.type))
    cpu, mode = rng.choice(_CPUS), rng.choice(["strict", "contract"])
    with during(f"--target c --float {mode} for {cpu}"):
        result = optimize(kernel, **vars(replace(base, target="c", float=mode, cpu=cpu)))
        found = check_meaning(kernel, parse_kernel(result.text(), declared=base.declared), args, mode, scalars)
        return Trial(Call(kernel, result.c(), args), found, scalars)
