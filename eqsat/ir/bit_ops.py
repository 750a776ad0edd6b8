"""The entries of the operation table that count or move bits. Where one takes an `index`, it counts as its 64 bits."""

from typing import Any

from eqsat.ir import ranges
from eqsat.ir.operation import Function, Op, Sort, Spelling
from eqsat.ir.types import Kind

_FIXED: frozenset[Kind] = frozenset({"signed", "unsigned"})
_INTEGER: frozenset[Kind] = _FIXED | {"index"}
_UNSIGNED = "const uint${BITS}_t bits = (uint${BITS}_t)a;"


def _unsigned(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def _on_vectors(formula: Function, **others: Function) -> dict[Any, Function]:
    sorts: tuple[Sort, ...] = ("signed", "unsigned")
    return dict[Any, Function].fromkeys(sorts, formula) | others


def _spellings(result: str, on_device: str = "") -> dict[str, Spelling]:
    """Of an expression in `bits`, the first operand as an unsigned number."""
    plain = f"return ($T)({result});"
    either = f"#ifdef __CUDA_ARCH__\nreturn ($T)({on_device});\n#else\n{plain}\n#endif" if on_device else plain
    return {"c": Spelling(body=f"{_UNSIGNED}\n{plain}"), "cuda": Spelling(body=f"{_UNSIGNED}\n{either}")}


def _first(z3: Any, tests: list[Any], like: Any) -> Any:
    """The position of the first test that holds, or else their number, in the sort of `like`."""
    result = like.sort().cast(len(tests))
    for position in reversed(range(len(tests))):
        result = z3.If(tests[position], like.sort().cast(position), result)
    return result


def _length(np: Any, a: Any) -> Any:
    """How many bits there are up to the highest that is set."""
    bits = _unsigned(a)
    for step in range((8 * a.itemsize).bit_length() - 1):
        bits = bits | bits >> (1 << step)
    return np.bitwise_count(bits)


def _leading_zeros(a: Any, bits: int) -> int:
    unsigned = a % (1 << bits)
    return next((count for count in range(bits) if unsigned >= 1 << bits - 1 - count), bits)


def _trailing_zeros(a: Any, bits: int) -> int:
    return min((a & -a).bit_length() - 1, bits) if a else bits


def _index_log(z3: Any, a: Any) -> Any:
    """Past 64 bits, no more is said than that it is a function."""
    beyond = z3.Function("ilog2", a.sort(), a.sort())(a)
    return z3.If(a < 1 << 64, _first(z3, [a < 2 << place for place in range(63)], a), beyond)


def _vector_log(z3: Any, a: Any, is_positive: Any) -> Any:
    return z3.If(is_positive, a.size() - 1 - _vector_leading_zeros(z3, a), 0)


def _vector_leading_zeros(z3: Any, a: Any) -> Any:
    return _first(z3, [z3.Extract(place, place, a) == 1 for place in reversed(range(a.size()))], a)


def _rotation(sign: int, forward: str, back: str) -> Op:
    """The count is taken modulo the width, so a negative one turns the other way."""

    def exact(a: Any, count: Any, bits: int) -> Any:
        unsigned, places = a % (1 << bits), sign * count % bits
        return ((unsigned << places) + (unsigned >> bits - places)) % (1 << bits)

    def array(_: Any, a: Any, count: Any) -> Any:
        bits, width = _unsigned(a), 8 * a.itemsize
        places = _unsigned(count if sign > 0 else -count) % width
        return bits << places | bits >> (width - places) % width

    def formula(z3: Any, a: Any, count: Any, *, signed: bool) -> Any:
        wider = (z3.SignExt if signed else z3.ZeroExt)(2, count)  # so that the width fits, however small it is
        places = z3.Extract(a.size() - 1, 0, wider % a.size())
        left, right = (places, a.size() - places)[::sign]
        return a << left | z3.LShR(a, right)

    mask = "($BITS - 1)"
    return Op(
        2,
        _FIXED,
        array=array,
        exact=exact,
        range=ranges.rotate,
        sized=True,
        formulas={
            "signed": lambda z3, a, count: formula(z3, a, count, signed=True),
            "unsigned": lambda z3, a, count: formula(z3, a, count, signed=False),
        },
        spellings=_spellings(f"bits {forward} (b & {mask}) | bits {back} (-($U)b & {mask})"),
    )


def _swapped(a: Any, bits: int) -> Any:
    count = bits // 8
    return sum((a >> 8 * byte) % 256 << 8 * (count - 1 - byte) for byte in range(count))


def _high_half(np: Any, a: Any, b: Any) -> Any:
    return np.asarray(a.astype(object) * b.astype(object) >> 8 * a.itemsize, a.dtype)


def _vector_high_half(extend: str) -> Function:
    def formula(z3: Any, a: Any, b: Any) -> Any:
        bits = a.size()
        return z3.Extract(2 * bits - 1, bits, getattr(z3, extend)(bits, a) * getattr(z3, extend)(bits, b))

    return formula


_HIGH_HALF = Spelling(body="return ($T)((int64_t)a * b >> $BITS);")  # `codegen.helpers` has those that do not fit

BIT_OPS: dict[str, Op] = {
    "popcount": Op(
        1,
        _INTEGER,
        cost="multiply",
        array=lambda np, a: np.bitwise_count(_unsigned(a)),
        exact=lambda a, bits: sum((a >> place) - 2 * (a >> place + 1) for place in range(bits)),
        range=ranges.bit_count,
        sized=True,
        formulas=_on_vectors(
            lambda _, a: sum(a >> place & 1 for place in range(a.size())),
            index=lambda _, a: sum(a / (1 << place) % 2 for place in range(64)),
        ),
        spellings=_spellings("__builtin_popcountll(bits)", "$BITS < 64 ? __popc(bits) : __popcll(bits)"),
    ),
    "clz": Op(
        1,
        _INTEGER,
        cost="multiply",
        array=lambda np, a: 8 * a.itemsize - _length(np, a),
        exact=_leading_zeros,
        range=ranges.bit_count,
        sized=True,
        formulas=_on_vectors(
            _vector_leading_zeros,
            index=lambda z3, a: _first(z3, [a % (1 << 64) >= 1 << 63 - count for count in range(64)], a),
        ),
        spellings=_spellings(
            "bits ? __builtin_clzll(bits) + $BITS - 64 : $BITS", "$BITS < 64 ? __clz(bits) + $BITS - 32 : __clzll(bits)"
        ),
    ),
    "ctz": Op(
        1,
        _INTEGER,
        cost="multiply",
        array=lambda np, a: np.bitwise_count(_unsigned(np.asarray(~a & a - 1))),
        exact=_trailing_zeros,
        range=ranges.bit_count,
        sized=True,
        formulas=_on_vectors(
            lambda z3, a: _first(z3, [z3.Extract(place, place, a) == 1 for place in range(a.size())], a),
            index=lambda z3, a: _first(z3, [a % (2 << place) != 0 for place in range(64)], a),
        ),
        spellings=_spellings(
            "bits ? __builtin_ctzll(bits) : $BITS", "bits ? ($BITS < 64 ? __ffs(bits) : __ffsll(bits)) - 1 : $BITS"
        ),
    ),
    "ilog2": Op(
        1,
        _INTEGER,
        cost="multiply",
        array=lambda np, a: _length(np, np.asarray(np.maximum(a, 1))) - 1,
        exact=lambda a: a.bit_length() - 1 if a > 0 else 0,
        range=ranges.logarithm,
        formulas={
            "index": _index_log,
            "signed": lambda z3, a: _vector_log(z3, a, a > 0),
            "unsigned": lambda z3, a: _vector_log(z3, a, a != 0),
        },
        spellings=_spellings("a > 0 ? 63 - __builtin_clzll(bits) : 0", "a > 0 ? 63 - __clzll(bits) : 0"),
    ),
    "rotl": _rotation(1, "<<", ">>"),
    "rotr": _rotation(-1, ">>", "<<"),
    "bswap": Op(
        1,
        _FIXED,
        array=lambda _, a: a.byteswap(),
        exact=_swapped,
        range=ranges.any_bits,
        sized=True,
        formulas=_on_vectors(
            lambda _, a: sum((a >> place & 255) << a.size() - 8 - place for place in range(0, a.size(), 8))
        ),
        spellings=_spellings(
            "__builtin_bswap64(bits) >> (64 - $BITS)",
            "((uint64_t)__byte_perm(bits, 0, 0x0123) << 32 | __byte_perm((uint64_t)bits >> 32, 0, 0x0123)) >> (64 - $BITS)",  # noqa: E501
        ),
    ),
    "mulhi": Op(
        2,
        _FIXED,
        commutes=True,
        cost="multiply",
        array=_high_half,
        exact=lambda a, b, bits: a * b >> bits,
        range=ranges.high_half,
        sized=True,
        formulas={"signed": _vector_high_half("SignExt"), "unsigned": _vector_high_half("ZeroExt")},
        spellings={"c": _HIGH_HALF, "cuda": _HIGH_HALF},
    ),
}
