"""Declared operations that are not written out from their bodies. Each is called through a small function."""

import re
from string import Template

from eqsat.codegen.dialect import HOST, Dialect
from eqsat.codegen.helpers import words_for
from eqsat.codegen.machine import c_type, call, held
from eqsat.codegen.names import identifier
from eqsat.ir.declared import Declared, Native, declared_in
from eqsat.ir.ops import DECLARED
from eqsat.ir.source import InputError
from eqsat.ir.types import Type, is_odd
from eqsat.ir.values import Value, postorder

# It is not that of our helpers, which a launcher may call: a spelling for CUDA is for the device alone.
_PREFIX = "op_"


def native_of(declared: Declared, dialect: Dialect) -> Native | None:
    """None if its body is to be written out. One with no body is spelled as in C, or else is a function of its name."""
    own = None if dialect is HOST else declared.native(dialect.name)
    if own or declared.body:
        return own
    if dialect is HOST:
        raise InputError(f"the size of a launch cannot depend on {declared.name}, which has no body")
    return declared.native("c") or Native("c", identifier(declared.name))


def check_emittable(declared: Declared, dialect: Dialect) -> None:
    is_native = native_of(declared, dialect) is not None
    values = [] if is_native or not declared.body else postorder([declared.body])
    for type_ in filter(is_odd, [*declared.takes, declared.result, *(value.type for value in values)]):
        raise InputError(f"{declared.name} needs {type_}, which C lacks: give it a `{dialect.name}` spelling")
    for inner in declared_in(values):
        check_emittable(inner, dialect)


def native_call(declared: Declared, *args: Value) -> Value:
    """On operands of the types in which theirs are held."""
    name, _, digest = declared.op.partition(".")
    return call(f"{_PREFIX}{identifier(name)}_{digest}", held(declared.result), *args)


def declared_as(function: str) -> Declared | None:
    if not function.startswith(_PREFIX):
        return None
    return next((each for each in list(DECLARED.values()) if native_call(each).data == function), None)


def definition(declared: Declared, dialect: Dialect) -> tuple[str, str]:
    """The function's text, and the header that it needs if any."""
    native = native_of(declared, dialect)
    assert native
    first = next((type_ for type_ in (*declared.takes, declared.result) if type_.kind != "opaque"), declared.result)
    text = Template(native.text.strip()).safe_substitute(words_for(held(first)))
    names, result = [param.data for param in declared.params], _c_type(declared.result)
    device, lines = "__device__ " if dialect.name == "cuda" else "", []
    if text.isidentifier() and text not in names:
        if not native.header and not text.startswith("__"):  # a compiler declares its own
            lines.append(f"{device}{result} {text}({', '.join(map(_c_type, declared.takes)) or 'void'});")
        names = [f"eqsat_{position}" for position in range(len(names))]
        text = f"{text}({', '.join(names)})"
    params = ", ".join(f"{_c_type(type_)} {name}" for type_, name in zip(declared.takes, names))
    lines.append(f"static {device}inline {result} {native_call(declared).data}({params or 'void'}) {{")
    lines += [f"    (void){name};" for name in names if name not in re.findall(r"\w+", text)]
    return "\n".join([*lines, f"    return ({result})({text});", "}"]), native.header


def _c_type(type_: Type) -> str:
    return c_type(held(type_))
