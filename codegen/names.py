"""Identifiers for emitted code: the user's own, wherever C, C++ and CUDA leave them free."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from eqsat.codegen.machine import HELPER_PREFIX
from eqsat.ir.ops import OPS


def _any_of(words: str) -> str:
    return f"({'|'.join(words.split())})"


_KEYWORDS = _any_of("""
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq""")
# What emitted code may use of the C library.
HEADERS = {
    spelling.function.replace("$F", suffix): spelling.header
    for op in OPS.values()
    for spelling in op.spellings.values()
    for suffix in ("", "f")
    if spelling.function and spelling.header
}
HEADERS |= dict.fromkeys(["NAN", "fabs", "fabsf", "fmin", "fminf", "fmax", "fmaxf", "copysign", "copysignf"], "math.h")
HEADERS |= {"printf": "stdio.h", "fprintf": "stdio.h", "memcpy": "string.h"}
_CALLED = "|".join(HEADERS)
_PLATFORM = _any_of(r"""
    u?int\d+_t (w?char|char\d+)_t blockIdx blockDim threadIdx gridDim warpSize dim3 cuda[A-Z]\w* linux unix i386 errno
    printf stdin stdout stderr math_errhandling""")
_MACROS = _any_of(r"""
    CUDARTAPI\w* NULL EOF NAN INFINITY BUFSIZ MAXFLOAT NFDBITS NZERO SNAN\w* [LP]_(tmpnam|ctermid|cuserid|tmpdir)
    W(NOHANG|UNTRACED|STOPPED|EXITED|CONTINUED|NOWAIT) [A-Z\d_]+_(MAX|MIN|WIDTH|BIT|ENDIAN|ORDER|H)
    (M|FP|HUGE|MATH|CUDA|CUDART|CU|CLOCK|CLOCKS|TIME|TIMER|SEEK|EXIT|FD|ADJ|MOD|STA|RENAME|PTHREAD|MAX|PIPE|NL)_\w+""")
_RESERVED = re.compile(f"{_KEYWORDS}|{_CALLED}|{_PLATFORM}|{_MACROS}")

# A variable may shadow these, but a function that is declared with one clashes with a header or a built-in.
_MATH = _any_of("""
    c?a?(sin|cos|tan)h? atan2 sincos c?exp exp10 expm1 exp2 c?log log10 log1p log2 i?logb c?pow pow10 c?sqrt cbrt hypot
    erfc? [lt]?gamma [jy][01n] [cf]abs carg cimag creal conj cproj ceil floor trunc l{0,2}(rint|round) roundeven
    nearbyint fmod modf remainder remquo drem frexp ldexp scalb scalbl?n significand copysign nan
    next(after|toward|up|down) fdim fmax fmin fma finite isinf isnan signbit""")
_LIBC = _any_of(r"""
    main abort exit l{0,2}abs imaxabs l{0,2}div [cm]alloc realloc aligned_alloc alloca free r?index bcmp bcopy bzero
    ffs\w{0,4} fork vfork exec[lv]\w{0,2} (mem|st[rp]|wcs|wmem)[a-z]{3,8} \w{0,3}(printf|scanf) f?put(c|s|char) fwrite
    fread f(d|re|mem)?open (f?get|unget)(c|s|char|w|pos|line|delim) f(close|flush|seeko?|tello?|setpos|eof|error|ileno)
    f(un|try)?lockfile p(open|close|error|utw) set(v?buf|buffer|linebuf) remove rename(at)? rewind clearerr ctermid
    (tmp|temp)(file|nam|nam_r) open_memstream \w+_unlocked FILE va_list
    (is|to)w?(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit) d?c?gettext
    is(finite|normal|unordered|(greater|less)\w*) fpclassify fe[a-z]+(env|except|round|flag) \w+_t""")
_LIBRARY = re.compile(f"{_MATH}[fl]?|{_LIBC}")


def identifier(name: str) -> str:
    """The nearest thing to the name that a variable can have."""
    plain = "".join(map(_in_ascii, unicodedata.normalize("NFKD", name)))
    if not plain or plain[0] in "_0123456789" or plain.lower().startswith(HELPER_PREFIX):
        plain = f"v{plain}"
    while _RESERVED.fullmatch(plain):
        plain = f"v{plain}" if _RESERVED.fullmatch(f"{plain}_") else f"{plain}_"
    return plain


def is_free_for_function(name: str) -> bool:
    return identifier(name) == name and not _LIBRARY.fullmatch(name)


def linked_as(signature: str, symbol: str) -> str:
    """A declaration that exports a function under a name which it cannot have in the source."""
    escaped = "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in symbol.encode())
    return (
        "#define EQSAT_QUOTE(prefix) #prefix\n#define EQSAT_PREFIX(prefix) EQSAT_QUOTE(prefix)\n"
        f'{signature}\n    __asm__(EQSAT_PREFIX(__USER_LABEL_PREFIX__) "{escaped}");\n'
        "#undef EQSAT_QUOTE\n#undef EQSAT_PREFIX"
    )


def _in_ascii(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    words = unicodedata.name(character, "").split()
    if unicodedata.combining(character):
        return ""
    return words[-1].lower() if "LETTER" in words and words[-1].isalpha() else f"u{ord(character):x}"


class Names:
    """Hands out identifiers that differ from all others in scope."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(reserved)
        self._numbers: Counter[str] = Counter()

    def fresh(self, wanted: str = "") -> str:
        stem = identifier(wanted) if wanted else "t"
        name = wanted and stem
        while not name or name in self._taken:
            self._numbers[stem] += 1
            name = f"{stem.rstrip('_')}{'_' * bool(wanted)}{self._numbers[stem]}"
            name = identifier(name)
        self._taken[name] = None
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._taken)
        yield
        while len(self._taken) > count:
            self._taken.popitem()
