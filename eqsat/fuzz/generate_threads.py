"""Random kernels whose threads cooperate. Between two barriers they write their own elements, or read any."""

from itertools import count
from random import Random
from typing import Any, NamedTuple

_MOST_THREADS = 64


class _Team(NamedTuple):
    """The threads around a statement. Outside `threads` loops there is one."""

    position: str = "0"
    size: str = "1"


def random_block_kernel(rng: Random) -> tuple[str, dict[str, Any]]:
    """A kernel's text, and a number for each of its scalars."""
    writer = _Writer(rng)
    type_, row = writer.type, _MOST_THREADS
    lines = [
        f"def fuzzed(x: {type_}[3, {row}], out: {type_}[3, {row}], n: index, m: index):",
        "    assume(1 <= n <= 3 and 0 <= m <= 4)",
        "    for b in grid(n):",
        f"        s = shared({type_}[{row}])",
    ]
    if rng.random() < 0.5:
        lines += writer.threads(2, fills=True)
    else:
        lines += [f"        for t in threads({row}):", "            s[t] = x[b, t]"]
        lines += writer.block(2, _Team(), rng.randint(1, 4))
    return "\n".join(lines) + "\n", {"n": rng.randint(1, 3), "m": rng.randint(0, 4)}


class _Writer:
    def __init__(self, rng: Random) -> None:
        self.rng, self.numbers, self.type = rng, count(), rng.choice(["i32", "i32", "f32", "u8"])
        self.uniform, self.variables = ["b", "m"], list[str]()
        self.filled = str(_MOST_THREADS)  # how much of the shared memory has been written

    def threads(self, depth: int, *, fills: bool = False) -> list[str]:
        extents = self.rng.choices(["1", "2", "3", "4", "4", "m"], k=self.rng.choice([1, 1, 2, 3]))
        extents = [self.rng.choice(["16", "64", "m * 8"])] if self.rng.random() < 0.3 else extents
        lines, position, outer = [], "0", self.variables
        for extent in extents:
            name = f"t{next(self.numbers)}"
            lines.append(f"{'    ' * depth}for {name} in threads({extent}):")
            position, depth = f"({position} * ({extent}) + {name})", depth + 1
        team, indent = _Team(position, f"({' * '.join(extents)})"), "    " * depth
        if fills:
            lines += [f"{indent}s[{position}] = x[b, {position}]", f"{indent}barrier()"]
            self.filled = team.size
        total = f"v{next(self.numbers)}"
        lines.append(f"{indent}{total} = {self.value(team)}")
        self.variables = [total]
        lines += [*self.block(depth, team, self.rng.randint(1, 4)), f"{indent}out[b, {position}] += {total}"]
        self.variables = outer
        return lines

    def block(self, depth: int, team: _Team, length: int, *uniform: str) -> list[str]:
        outer = self.uniform, self.variables
        self.uniform, self.variables = [*self.uniform, *uniform], list(self.variables)
        lines = [line for _ in range(length) for line in self.statement(depth, team)]
        self.uniform, self.variables = outer
        return lines

    def statement(self, depth: int, team: _Team) -> list[str]:
        rng, name, indent, own = self.rng, f"v{next(self.numbers)}", "    " * depth, team.position
        length, uniform = rng.randint(1, 2), rng.choice(self.uniform)
        test = rng.choice([f"{uniform} % 2 == 0", f"s[{uniform} % {self.filled}] < x[b, 1]"])
        match rng.randrange(11 if depth < 6 else 5):
            case 0 | 1:
                target = rng.choice([f"s[{own}]", f"s[{team.size} - 1 - {own}]", f"out[b, {own}]"])
                lines = [f"{name} = {self.value(team)}", "barrier()", f"{target} = {name}", "barrier()"]
            case 2 if self.variables:
                lines = [f"if {own} % 2 == {uniform} % 2:", f"    {rng.choice(self.variables)} += {self.value(team)}"]
            case 3 if self.variables:
                lines = [f"{name} = local({self.type}[2])", f"{name}[arange(2)] = {self.value(team)}", "barrier()"]
                lines += [f"{name}[{own} % 2] = {self.value(team)}", f"{rng.choice(self.variables)} += {name}[1]"]
            case 5:
                stop = rng.choice(["2", "m % 3", "index(u8(s[0] < x[b, 0])) + 1", f"{own}, {own} + 2"])
                return [f"{indent}for {name} in range({stop}):", *self.block(depth + 1, team, length)]
            case 6:
                lines = [f"{indent}if {test}:", *self.block(depth + 1, team, length)]
                return lines + ([f"{indent}else:", *self.block(depth + 1, team, 1)] if rng.random() < 0.5 else [])
            case 7:
                lines = [f"{indent}{name} = 2", f"{indent}while {name} > 0 and {rng.choice([test, 'True'])}:"]
                return [*lines, *self.block(depth + 1, team, length, name), f"{indent}    {name} //= 2"]
            case 4 | 8 | 9 | 10 if team == _Team():
                return self.threads(depth)
            case _:
                lines = [f"{name} = {self.value(team)}"]
                lines += [f"{total} += {name}" for total in self.variables[:1]]
                self.variables.append(name)
        return [indent + line for line in lines]

    def value(self, team: _Team) -> str:
        shift = self.rng.choice([*self.uniform, "1", "5"])
        terms = [f"s[({team.position} + {shift}) % {self.filled}]", f"s[{shift} % {self.filled}]"]
        terms += [f"x[b, {team.position}]", f"{self.type}({shift})", *self.variables]
        return f" {self.rng.choice('+-')} ".join(self.rng.sample(terms, 2))
