"""What the fields of a `print` mean: each format is one conversion of C's `printf`."""

import math
import re
from collections.abc import Iterable, Sequence

from eqsat.ir.kernel import Print
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BF16, BOOL, F16, F32, F64, Type
from eqsat.ir.values import Value

MAX_FIELDS = 32  # as CUDA's printf
_FORMAT = re.compile(
    r"(?P<align>[<>]?)(?P<sign>[+ ]?)(?P<width>0?(?:[1-9]\d{0,2})?)(?P<digits>\.\d{1,2})?(?P<kind>\w?)"
)
_DIGITS = {BF16: ".4", F16: ".5", F32: ".9", F64: ".17"}  # enough to tell any two values apart


def conversion(spec: str, type_: Type) -> str:
    """The conversion for a format such as `8.3f`, with no length modifier."""
    kinds = "gGeEfF" if type_.is_float else "s" if type_ is BOOL else "dxXo" if type_.kind == "unsigned" else "d"
    match = _FORMAT.fullmatch(spec)
    if match:
        align, sign, width, digits, kind = match.groups("")
        zeros = width.startswith("0")
        fitting = (type_.is_float or not digits) and (type_.is_float or type_.min or not sign)
        if kind in kinds and fitting and not (zeros and (align or type_ is BOOL)):
            digits = digits or ("" if kind else _DIGITS.get(type_, ""))
            return f"%{'-' * (align == '<')}{sign}{width}{digits}{kind or kinds[0]}"
    example = "8.3f" if type_.is_float else "<8"
    raise InputError(
        f"{spec!r} is not a format for {type_}: write one like {example}, ending in one of {kinds} or none"
    )


def joined(pieces: Iterable[str | tuple[Value, str]], place: Place) -> Print:
    """One print of all the texts, and of values with their formats."""
    texts, fields = [""], []
    for piece in pieces:
        if isinstance(piece, str):
            texts[-1] += piece
        else:
            fields.append(piece)
            texts.append("")
    effect = Print(tuple(texts), tuple(value for value, _ in fields), tuple(spec for _, spec in fields), place=place)
    if len(effect.values) > MAX_FIELDS:
        raise InputError(f"one print has at most {MAX_FIELDS} fields: split it, with end=''")
    if re.search("[\0\ud800-\udfff]", "".join(effect.texts)):
        raise InputError("a NUL or a lone surrogate cannot be printed")
    for value, spec in zip(effect.values, effect.formats):
        conversion(spec, value.type)
    return effect


def printed(effect: Print, numbers: Sequence[float]) -> str:
    """The text, given the value of each field."""
    fields = []
    for value, spec, number in zip(effect.values, effect.formats, numbers):
        form = conversion(spec, value.type)
        fields.append((form if math.isfinite(number) else re.sub("^(%[+ ]?)0", r"\1", form)) % number)
    return "".join(text + field for text, field in zip(effect.texts, [*fields, ""]))
