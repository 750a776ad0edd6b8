"""What a decorated function means: its text, with the numbers, helpers and libraries that its names stand for."""

import ast
import builtins
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from inspect import CO_VARARGS, CO_VARKEYWORDS, Parameter, signature
from os import PathLike
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.freedoms import includes
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, TYPES, FloatMode
from eqsat.ir.values import const
from eqsat.lang.literals import Operand
from eqsat.lang.module import Module, defaults, dotted, parameters
from eqsat.lang.source import Source
from eqsat.runtime.arguments import type_of
from eqsat.runtime.definitions import definition_of, remember

# Modules import stubs of these to quiet their linters. Any other name that is imported is the user's own helper.
_STUBBED = """abs min max tdiv tmod fma sqrt floor ceil trunc exp exp2 log log2 sin cos tanh erf rsqrt pow
    assume bitcast grid local range threads"""
_BUILT_IN = {*_STUBBED.split(), *TYPES}
_LIBRARIES = ("math", "numba", "numpy")


@dataclass(frozen=True)
class Choices:
    """The options of the decorator."""

    mode: FloatMode
    specialize: bool
    rules: tuple[str | PathLike[str], ...]

    @property
    def declared(self) -> Vocabulary:
        if not self.rules:
            return NOTHING_DECLARED
        from eqsat.rules.files import vocabulary  # slow to import

        return vocabulary(self.rules)


class Decorated:
    def __init__(self, function: FunctionType | None, choices: Choices) -> None:
        self.function, self.choices = function, choices  # a copy that was pickled by value has no function


@dataclass
class Program:
    """A function with all that it needs, which can be pickled."""

    name: str
    defaults: dict[str, Any]
    functions: dict[str, tuple[ast.FunctionDef, Source]] = field(default_factory=dict)
    numbers: dict[str, Any] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)

    def module(self, declared: Vocabulary) -> Module:
        functions = {name: (node, replace(text, declared=declared)) for name, (node, text) in self.functions.items()}
        module = Module({name: _constant(number) for name, number in self.numbers.items()}, functions)
        module.imports |= self.imports
        return module


def program_of(function: FunctionType, choices: Choices, local_names: Mapping[str, Any]) -> Program:
    """`local_names` are those that only its annotations mention, and that are therefore not in its closure."""
    program = Program(function.__name__, _defaults(function))
    _Collector(function, choices.mode, choices.declared, local_names, program).collect(program.name, function)
    return program


def _visible(function: FunctionType, word: str, surroundings: Mapping[str, Any]) -> Any:
    """What a name means in the function, or None."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if word not in cells:
        return surroundings.get(word, function.__globals__.get(word))
    with suppress(ValueError):  # it is not assigned yet
        return cells[word].cell_contents
    return None


def remember_all(function: FunctionType, seen: set[FunctionType]) -> None:
    """Keep the text of the function, and of those that it can reach so far."""
    seen.add(function)
    remember(function)
    for word in (*function.__code__.co_names, *function.__code__.co_freevars):
        if _is_helper(found := _visible(function, word, {}), word, function) and found not in seen:
            remember_all(found, seen)


def _is_helper(found: Any, word: str, caller: FunctionType) -> bool:
    """A common built-in name keeps its meaning where the caller only imports something of that name, such as a stub."""
    return isinstance(found, FunctionType) and (word not in _BUILT_IN or _is_own(found, caller))


def _is_own(found: Any, caller: FunctionType) -> bool:
    """Whether it was defined beside the caller, or is what a decorator made."""
    return getattr(found, "__module__", None) == caller.__module__ or "<locals>" in getattr(found, "__qualname__", "")


@dataclass
class _Collector:
    root: FunctionType
    mode: FloatMode
    declared: Vocabulary  # whose names mean that, though Python may have stubs for them
    local_names: Mapping[str, Any]
    program: Program
    seen: dict[str, Any] = field(default_factory=dict)

    def collect(self, name: str, function: FunctionType) -> None:
        """Add the function, with all that it mentions.

        A decorated helper is the function that its decorator made, so the decorator has its effect, or is refused.
        """
        written, source = definition_of(function, self.root)
        definition = self.as_it_was_defined(name, written, function)
        self.program.functions[name] = definition, source
        for word, node in _mentioned(definition):
            if word.partition(".")[0] not in (*function.__code__.co_varnames, *self.declared.ops):
                try:
                    self.mention(word, function)
                except InputError as error:
                    raise error if error.place else source.error(node, error.cause) from None

    def mention(self, word: str, function: FunctionType) -> None:
        found = self.find(word, function)
        if isinstance(found, Decorated):
            if not includes(mode := found.choices.mode, self.mode):
                cause = f"{word} has {mode} floats, but would be inlined in a kernel with {self.mode} ones"
                raise InputError(f"{cause}: give both one mode")
            found = found.function or found
        if full_name := _library_name(found):
            self.program.imports[word] = full_name
            return
        is_helper = _is_helper(found, word, function)
        if (is_helper or _is_own(found, function)) and _is_opaque(found):
            cause = f"{word} is wrapped in code that is not in the kernel language"
            raise InputError(f"{cause}: take its decorator off, or make it a plain `def`")
        if found is function or not (is_helper or _constant(found) is not None):
            return
        if repr(self.seen.setdefault(word, found)) != repr(found):
            raise InputError(f"{word} means one thing here and another in a caller: rename one")
        if not is_helper:
            self.program.numbers[word] = found
        elif word not in self.program.functions:
            self.collect(word, found)

    def find(self, word: str, function: FunctionType) -> Any:
        """What a name or a chain of attributes means in the function, or None. A library's insides are left alone."""
        start, *attributes = word.split(".")
        found = _visible(function, start, self.local_names if function is self.root else {})
        for attribute in attributes:
            found = None if _library_name(found) else getattr(found, attribute, None)
        return found

    def as_it_was_defined(self, name: str, written: ast.FunctionDef, function: FunctionType) -> ast.FunctionDef:
        """With the values that its defaults had then, and without the annotations that are only Python's hints."""
        definition = copy(written)
        args = definition.args = copy(written.args)

        def plain(arg: ast.arg) -> ast.arg:
            return ast.copy_location(ast.arg(arg.arg), arg) if self.is_hint(arg.annotation, function) else arg

        values = {node: _defaults(function)[param] for param, node in defaults(written).items()}

        def frozen(node: ast.expr) -> ast.expr:
            if values[node] is not None and _constant(values[node]) is None:
                return node
            self.program.numbers[word := f"{name}.default.{node.lineno}.{node.col_offset}"] = values[node]
            return ast.copy_location(ast.Name(word, ast.Load()), node)

        args.posonlyargs, args.args, args.kwonlyargs = (
            [*map(plain, each)] for each in (args.posonlyargs, args.args, args.kwonlyargs)
        )
        args.defaults = [*map(frozen, args.defaults)]
        args.kw_defaults = [node and frozen(node) for node in args.kw_defaults]
        return definition

    def is_hint(self, annotation: ast.expr | None, function: FunctionType) -> bool:
        """Such as `int` or `np.ndarray`. A name that Python does not know either is taken for a misspelt type."""
        match = re.match(r"['\" ]*([\w.]+)", ast.unparse(annotation)) if annotation else None
        if not match or match[1] in (*TYPES, *self.declared.types, "aligned"):
            return False
        return "." in match[1] or hasattr(builtins, match[1]) or self.find(match[1], function) is not None


def _defaults(function: FunctionType) -> dict[str, Any]:
    params = signature(function, follow_wrapped=False).parameters
    return {name: each.default for name, each in params.items() if each.default is not Parameter.empty}


def _library_name(found: Any) -> str | None:
    name = getattr(found, "__name__", None)
    if isinstance(found, ModuleType):
        return name if name in _LIBRARIES else None
    owners = [each for each in (math, np) if isinstance(name, str) and vars(each).get(name) is found]
    return f"{owners[0].__name__}.{name}" if owners else None


def _is_opaque(found: Any) -> bool:
    """Whether it is a wrapper that cannot be inlined: an object, or a function that passes on any arguments."""
    if isinstance(found, FunctionType):
        is_wrapper = bool(found.__closure__) or hasattr(found, "__wrapped__")
        return is_wrapper and bool(found.__code__.co_flags & (CO_VARARGS | CO_VARKEYWORDS))
    return callable(found) and not isinstance(found, type)


def _mentioned(definition: ast.FunctionDef) -> Iterator[tuple[str, ast.AST]]:
    for arg in parameters(definition):
        if arg.annotation:
            yield from ((word, arg) for word in re.findall(r"\w[\w.]*", ast.unparse(arg.annotation)))
    for statement in definition.body:
        yield from ((word, node) for node in ast.walk(statement) if (word := dotted(node)))


def _constant(thing: Any) -> Operand | None:
    """A Python number is a literal, and a NumPy scalar keeps its type, but for the default ones."""
    if isinstance(thing, bool | np.bool_):
        return const(bool(thing), BOOL)
    if isinstance(thing, int | np.int64):
        return int(thing)
    if isinstance(thing, float):
        return float(thing)
    type_ = type_of(thing.dtype) if isinstance(thing, np.generic) else None
    return const(thing, type_) if type_ else None
