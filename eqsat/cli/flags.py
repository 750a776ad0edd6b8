"""Options that several commands take."""

from ast import literal_eval
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from inspect import Signature, signature
from itertools import chain
from os.path import exists
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from eqsat.ir.freedoms import MODE_FORMS
from eqsat.ir.machine import MachineName
from eqsat.ir.source import InputError, Place

if TYPE_CHECKING:
    from eqsat.ir.kernel import Kernel
    from eqsat.lang.rows import Declaration
    from eqsat.options import Options

KernelFile = Annotated[
    Path, Argument(metavar="KERNEL", help="A .c or .cu file, a .py kernel or a .json graph; - for stdin.")
]
KernelName = Annotated[
    str | None, Option("--kernel", metavar="NAME", help="Which kernel or C function, if the file has several.")
]
Costs = Annotated[
    str | None, Option(metavar="FILE|size", help="Change what operations cost, as this TOML file says, or count nodes.")
]
Engine = Annotated[Literal["default", "plain"], Option(help="plain is textbook equality saturation, in egglog.")]
SCHEDULERS = ("simple", "backoff")
Rounds = Annotated[int | None, Option(metavar="N", help="The most rounds of saturation.  [default: the effort's]")]
Nodes = Annotated[int | None, Option(metavar="N", help="Stop once rules add this many nodes.  [default: the effort's]")]
Extractor = Annotated[
    Literal["tree", "fast", "exact"] | None, Option(help="The extraction method.  [default: the effort's]")
]
Rules = Annotated[
    list[Path] | None,
    Option(metavar="FILE[:TYPE]", help="Prove and add this file's rules. Other projects' rule files need a TYPE."),
]
Without = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave out a rule, a rule set, an analysis, a loop pass, or all.")
]
Trust = Annotated[list[str] | None, Option(metavar="NAME", help="Run this added rule even if it cannot be proved.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No summary and no progress.")]
Check = Annotated[bool, Option("--check", help="Prove that the output equals the input.")]
Export = Annotated[
    Path | None, Option("--egraph", metavar="FILE", help="Also write the saturated e-graph, for extract.")
]
Stats = Annotated[bool, Option("--stats", help="Also show what each rule and each round of saturation did.")]
StatsFile = Annotated[Path | None, Option("--stats-json", metavar="FILE", help="Write those figures as JSON.")]
AsJson = Annotated[bool, Option("--json", help="Write JSON, for scripts.")]
Variables = Annotated[
    list[str] | None,
    Option("--var", metavar="NAME=LOW:HIGH|TYPE", help="Declare a variable of the expression. Bounds are inclusive."),
]
Assume = Annotated[str | None, Option(metavar="CONDITION", help="A condition that the variables satisfy.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, metavar="N", help="Processes.  [default: one per core]")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The first seed.")]
Fixed = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Optimize for this one value of a scalar parameter.")
]
Given = Annotated[
    list[str] | None,
    Option("--arg", metavar="NAME=VALUE", help="Run with this value, without telling the optimizer."),
]


@dataclass(frozen=True)
class Tuning:
    """How to optimize. A command that takes one of these takes its fields as options."""

    mode: Annotated[str, Option("--float", metavar="MODE", help=f"What may change in floats: {MODE_FORMS}.")] = (
        "contract"
    )
    effort: Annotated[Literal["quick", "default", "max"], Option(help="How long to search.")] = "default"
    cpu: Annotated[MachineName, Option(help="The processor that C is tuned for.")] = "host"
    costs: Costs = None
    rules: Rules = None
    without: Without = None
    trust: Trust = None
    engine: Engine = "default"
    rounds: Rounds = None
    nodes: Nodes = None
    scheduler: Annotated[
        Literal["simple", "backoff"] | None, Option(help="Which rules the plain engine runs.  [default: backoff]")
    ] = None
    extractor: Extractor = None
    objective: Annotated[
        Literal["cost", "accuracy"], Option(help="accuracy minimizes rounding error. It needs --float fast.")
    ] = "cost"

    def options(self, **more: Any) -> "Options":
        more |= {"float": self.mode, "effort": self.effort, "cpu": self.cpu, "costs": self.costs}
        more |= {
            name: getattr(self, name) for name in ("engine", "rounds", "nodes", "scheduler", "extractor", "objective")
        }
        return options(self.rules, self.without, self.trust, **more)

    @property
    def files(self) -> list[Path]:
        """The inputs that it names, which no output may replace."""
        named = [*(self.rules or ()), *([Path(self.costs)] if self.costs else [])]
        if not self.rules:
            return named
        from eqsat.rules.files import read_files

        return named + [wanted.path for file in read_files(self.rules) for wanted in file.imports]


@dataclass(frozen=True)
class Compiling:
    """How a C file is compiled."""

    includes: Annotated[list[Path] | None, Option("-I", metavar="DIR", help="Look for a C file's headers here.")] = None
    defines: Annotated[list[str] | None, Option("-D", metavar="NAME[=VALUE]", help="Define a C macro.")] = None

    def load(self, file: str | Path, name: str | None, rules: list[Path] | None = None) -> "Kernel":
        from eqsat.files import load_kernel

        return load_kernel(file, name, includes=self.includes or (), defines=self.defines or (), rules=rules or ())


def options(rules: list[Path] | None, without: list[str] | None, trust: list[str] | None, **more: Any) -> "Options":
    from eqsat.options import Options

    return Options(rules=tuple(rules or ()), without=tuple(without or ()), trust=tuple(trust or ()), **more)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each parameter whose type is a dataclass spread into the fields of that."""
    own = signature(command, eval_str=True).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    spread = (signature(each.annotation).parameters.values() if each.name in groups else [each] for each in own)
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in chain.from_iterable(spread)]
    vars(run)["__signature__"], run.__annotations__ = (
        Signature(parameters),
        {each.name: each.annotation for each in parameters},
    )
    return run


def check_apart(*outputs: Path | None) -> None:
    """One of a command's outputs must not replace another."""
    paths = [path for path in outputs if path and str(path) != "-" and (path.is_file() or not path.exists())]
    for position, path in enumerate(paths):
        if path.resolve() in (other.resolve() for other in paths[:position]):
            raise InputError("two outputs would go to this file: give each its own", Place(str(path)))


def names_a_file(source: str) -> bool:
    """A lone name is a variable unless such a file exists. No expression has a suffix of letters."""
    suffix = source.rpartition(".")[2] if "." in source else ""
    return source == "-" or exists(source) or suffix.isalpha()


def declarations(texts: Iterable[str] | None) -> dict[str, "Declaration"]:
    """The values of `--var`."""
    return dict(map(_declaration, texts or ()))


def _declaration(text: str) -> tuple[str, "Declaration"]:
    name, _, what = (part.strip() for part in text.partition("="))
    if ":" not in what and what.isidentifier():
        return name, what
    try:
        low, high = (int(bound, 0) if bound.strip() else None for bound in what.split(":"))
    except ValueError:
        raise InputError(f"--var {text}: write i=0:63, n=1: or x=i32") from None
    return name, (low, high)


def numbers(assignments: Iterable[str] | None) -> dict[str, int | float]:
    """The values of `--set` or `--arg`."""
    found: dict[str, int | float] = {}
    for text in assignments or ():
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            number = float(value) if value in ("inf", "-inf", "nan") else literal_eval(value)
        except (SyntaxError, TypeError, ValueError):
            number = None
        if not isinstance(number, int | float):
            raise InputError(f"{text} does not give a parameter a number: write n=128, alpha=0.5 or flag=True")
        if name in found and found[name] != number:
            raise InputError(f"{name} is given two values, {found[name]} and {number}")
        found[name] = number
    return found
