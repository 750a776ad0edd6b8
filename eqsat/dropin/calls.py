"""The C that goes around a statement, to run its kernel instead wherever the two are known to agree."""

from collections.abc import Mapping

from eqsat.c.macros import Dependence
from eqsat.c.reading import Exit, Output, Reading
from eqsat.c.syntax import size_of
from eqsat.dropin.embed import type_name
from eqsat.ir.kernel import Buffer, Kernel
from eqsat.ir.polynomials import Polynomial

CLOSING = " } }"


def opening(reading: Reading, name: str, dependence: Dependence, *, without_openmp: bool, indent: str) -> list[str]:
    """The lines before the statement, which `CLOSING` follows. The kernel and its test are named after `name`."""
    defined = dependence.defined | ({"_OPENMP": False} if without_openmp else {})
    build = " && ".join(f"{'' if is_defined else '!'}defined({macro})" for macro, is_defined in defined.items())
    tests = [f"EQSAT_SAME({macro.use}, {macro.expansion})" for macro in dependence.macros]
    tests += [f"({pointer} != 0)" for pointer in reading.followed]
    results = [buffer for buffer in reading.kernel.buffers if buffer.name not in reading.arguments]
    declarations, spacings = _tables(reading, name)
    tests += spacings
    if reading.test:
        results.append(verdict := reading.test.buffers[-1])
        tests.append(f"({_call(f'{name}_test', reading.test, reading, {})}, {_local(verdict)})")
    lines = [f"{type_name(buffer.type)} {_local(buffer)} = 0;" for buffer in results] + declarations
    condition = "\n    && ".join(tests) or "1"
    lines += f"if ({condition}) {{".split("\n")
    lines += [f"    {line}" for line in _instead(reading, name)]
    lines = [f"{indent}{line}" for line in (*lines, "} else")]
    return [f"{indent}{{", *([f"#if {build}", *lines, "#endif"] if build else lines), f"{indent}{{"]


def _tables(reading: Reading, name: str) -> tuple[list[str], list[str]]:
    """The variables that say where the rows of each table are, and the tests that set them."""
    if reading.row_ends is None:
        return [], []
    ends, count = _local(reading.row_ends.buffers[-1]), len(reading.tables)
    lines = [f"eqsat_int64 {ends}[] = {{{', '.join(['1, 0'] * count)}}};"]
    tests = [f"({_call(f'{name}_rows', reading.row_ends, reading, {})}, 1)"]
    for position, table in enumerate(reading.tables):
        rows, size = table.rows.register.text, size_of(table.element)
        lines += f"void *{rows} = 0;", f"eqsat_int64 {rows}_pitch = 0;"
        tests.append(f"eqsat_even({table.pointers.text}, {ends} + {2 * position}, {size}, &{rows}, &{rows}_pitch)")
    return lines, tests


def _instead(reading: Reading, name: str) -> list[str]:
    starts = [f"char *const {_local(each.buffer)}_base = (char *){each.base};" for each in reading.outputs if each.base]
    call = _call(name, reading.kernel, reading, reading.shifts)
    return [*starts, f"{call};", *map(_assignment, reading.outputs), *map(_jump, reading.exits)]


def _local(buffer: Buffer) -> str:
    return f"eqsat_{buffer.name}"


def _call(name: str, kernel: Kernel, reading: Reading, shifts: Mapping[str, Polynomial]) -> str:
    arguments = []
    for param in kernel.params:
        if not isinstance(param, Buffer):
            arguments.append(reading.arguments[param.data])
        elif param.name not in reading.arguments:
            arguments.append(f"(void *)&{_local(param)}")
        elif param.name in shifts:
            bytes_ = _sum(shifts[param.name] * size_of(param.type), reading)
            arguments.append(f"(void *)((__UINTPTR_TYPE__){reading.arguments[param.name]} + {bytes_})")
        else:
            arguments.append(f"(void *){reading.arguments[param.name]}")
    return f"{name}({', '.join(arguments)})"


def _sum(number: Polynomial, reading: Reading) -> str:
    terms = (
        [f"(__UINTPTR_TYPE__){factor}", *(f"({reading.arguments[atom.data]})" for atom in monomial)]
        for monomial, factor in number.terms.items()
    )
    return " + ".join(map(" * ".join, terms))


def _assignment(output: Output) -> str:
    """What others can reach is written only if it changes, since the statement may not have written it at all."""
    target, local = output.register.text, _local(output.buffer)
    if output.base:
        return f"{target} = (void *)({local}_base + {local});"
    is_changed = f"if (__builtin_memcmp(&{target}, &{local}, sizeof {local})) " if output.register.is_shared else ""
    return f"{is_changed}{target} = {local};"


def _jump(exit_: Exit) -> str:
    jump = f"goto {exit_.label};" if exit_.label else f"return {_local(exit_.value)};" if exit_.value else "return;"
    return f"if ({_local(exit_.taken)}) {jump}" if exit_.taken else jump
