"""What emitted C tells gcc and clang. Each macro is defined only in a file that uses it, and undefined at its end."""

from typing import NamedTuple

GCC = "defined(__GNUC__) && !defined(__clang__)"
CLANG = "defined(__clang__)"


class Macro(NamedTuple):
    reason: str
    cases: dict[str, str]  # what it stands for, by the preprocessor's test. Elsewhere it changes nothing
    parameter: str = ""

    def definition(self, name: str) -> str:
        head = f"#define {name}({self.parameter})" if self.parameter else f"#define {name}"
        lines = [f"// {self.reason}"]
        for test, text in self.cases.items():
            lines += f"{'#elif' if lines[1:] else '#if'} {test}", f"{head} {text}"
        return "\n".join([*lines, "#else", f"{head} ({self.parameter})" if self.parameter else head, "#endif"])


_VOLATILE = "(*(const volatile __typeof__(x) *)&(x))"
_UNROLL_LITTLE = {f"{GCC} && __GNUC__ >= 8": '_Pragma("GCC unroll 4")'}

MACROS = {
    "EQSAT_VECTOR": Macro(
        "These loops are to be vectorized, not unrolled first.",
        {CLANG: '_Pragma("clang loop unroll(disable)")', **_UNROLL_LITTLE},
    ),
    "EQSAT_ACCUMULATE": Macro(
        "gcc is to vectorize these loops. clang keeps their arrays in registers only if it unrolls them.",
        _UNROLL_LITTLE,
    ),
    "EQSAT_IN_ORDER": Macro(
        "Two trips of these loops may update one element. clang would vectorize them, and lose an update.",
        {CLANG: '_Pragma("clang loop vectorize(disable) interleave(disable)")'},
    ),
    "EQSAT_OVERWRITES": Macro(
        "Trips of these loops may store to ranges that overlap. gcc 12 would reorder the stores.",
        {GCC: '__asm__("");'},
    ),
    "EQSAT_ROUNDED": Macro(
        "The vectorizer of gcc 12 would fuse these products into sums, whatever it is told.",
        {f"{GCC} && __GNUC__ == 12": "__builtin_assoc_barrier(x)"},
        "x",
    ),
    "EQSAT_PLUS_ZERO": Macro(
        "gcc 12 may take a float that went through an integer for its truncation, which can be -0.",
        {f"{GCC} && __GNUC__ >= 12": "(__builtin_assoc_barrier(x) + 0)"},
        "x",
    ),
    "EQSAT_GROUPED": Macro(
        "gcc before 14 may make a vector of such a load and its neighbours, with the wrong lanes masked.",
        {f"{GCC} && __GNUC__ < 14 && defined(__AVX__)": _VOLATILE},
        "x",
    ),
    "EQSAT_GUARDED": Macro(
        "With AVX-512, gcc before 14 may make a whole vector of such a load, and read past its array.",
        {f"{GCC} && __GNUC__ < 14 && defined(__AVX512F__)": _VOLATILE},
        "x",
    ),
}
