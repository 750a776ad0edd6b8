"""The small functions that emitted code calls. `eqsat_STEM_T` or `eqsat_STEM_T_S` is one made for those types."""

import re
from string import Template
from textwrap import dedent, indent

from eqsat.codegen.dialect import Dialect
from eqsat.codegen.machine import HELPER_PREFIX, c_type, call, held, helper, promoted, unsigned
from eqsat.codegen.teamwork import atomic_helper
from eqsat.ir.ops import OPS
from eqsat.ir.types import F32, TYPES, Type
from eqsat.ir.values import Value

# They declare what they call, since <stdlib.h> would take many names that a kernel may have.
_UNTYPED = {
    "eqsat_stop": """\
void abort(void);
static void eqsat_stop(const char *cause) {
    fprintf(stderr, "%s\\n", cause);
    abort();
}""",
    "eqsat_allocate": """\
void *aligned_alloc(size_t alignment, size_t size);
static inline void *eqsat_allocate(size_t size) {
    void *const memory = aligned_alloc(64, (size + 63) / 64 * 64);
    if (!memory) eqsat_stop("there is no memory for a kernel's scratch array");
    return memory;
}""",
    "eqsat_free": """\
void free(void *memory);
static inline void eqsat_free(void *memory) {
    free(memory);
}""",
    "eqsat_shared": "extern __shared__ __align__(16) unsigned char eqsat_shared[];",
    "eqsat_vector": """\
template <int N, class T> struct alignas(N * sizeof(T)) eqsat_vector { T lanes[N]; };

template <int N, bool IS_ALIGNED = false, class T>
static __device__ __forceinline__ void eqsat_load(T *lanes, const T *memory) {
    if (IS_ALIGNED || (uintptr_t)memory % (N * sizeof(T)) == 0) {
        const eqsat_vector<N, T> vector = *(const eqsat_vector<N, T> *)memory;
        for (int lane = 0; lane < N; lane++) lanes[lane] = vector.lanes[lane];
    } else {
        for (int lane = 0; lane < N; lane++) lanes[lane] = memory[lane];
    }
}

template <int N, bool IS_ALIGNED = false, class T>
static __device__ __forceinline__ void eqsat_store(const T *lanes, T *memory) {
    if (IS_ALIGNED || (uintptr_t)memory % (N * sizeof(T)) == 0) {
        eqsat_vector<N, T> vector;
        for (int lane = 0; lane < N; lane++) vector.lanes[lane] = lanes[lane];
        *(eqsat_vector<N, T> *)memory = vector;
    } else {
        for (int lane = 0; lane < N; lane++) memory[lane] = lanes[lane];
    }
}""",
    # A kernel cannot observe errno, and no compiler vectorizes a root that must set it.
    **{
        f"eqsat_sqrt_f{bits}": f"""\
#if defined(__clang__)
{type_} eqsat_sqrt_f{bits}({type_} x) __asm__("llvm.sqrt.f{bits}") __attribute__((const));
#elif defined(__GNUC__)
{type_} __builtin_{sqrt}({type_} x) __attribute__((const));
static inline {type_} eqsat_sqrt_f{bits}({type_} x) {{ return __builtin_{sqrt}(x); }}
#else
static inline {type_} eqsat_sqrt_f{bits}({type_} x) {{ return {sqrt}(x); }}
#endif"""
        for bits, type_, sqrt in ((32, "float", "sqrtf"), (64, "double", "sqrt"))
    },
}

# A signature with `@` for the name, then a body. `$U` is the unsigned type in which arithmetic on `$T` wraps.
_HELPERS = {
    "min": ("$T @($T a, $T b)", "return a < b ? a : b;"),
    "max": ("$T @($T a, $T b)", "return a > b ? a : b;"),
    "abs": ("u$T @($T a)", "return (u$T)(a < 0 ? -($U)a : ($U)a);"),
    "not": ("$T @($T a)", "return ($T)~a;"),
    "add": ("$T @($T a, $T b)", "return a + b;"),
    "sub": ("$T @($T a, $T b)", "return a - b;"),
    "product": ("$T @($T a, $T b)", "const volatile $T rounded = a * b;  // so that it is not fused\nreturn rounded;"),
    "shl": ("$T @($T a, $T count)", "return ($U)count < $BITS ? ($T)(($U)a << count) : 0;"),
    "shr": ("$T @($T a, $T count)", "return count < $BITS ? ($T)(a >> count) : 0;"),
    "sar": ("$T @($T a, $T count)", "return ($T)(a >> (($U)count < $BITS ? count : $BITS - 1));"),
    "udiv": ("$T @($T a, $T b)", "return b == 0 ? 0 : a / b;"),
    "umod": ("$T @($T a, $T b)", "return b == 0 ? 0 : a % b;"),
    "tdiv": ("$T @($T a, $T b)", "return b == 0 ? 0 : b == -1 ? ($T)-($U)a : a / b;"),
    "tmod": ("$T @($T a, $T b)", "return b == 0 || b == -1 ? 0 : a % b;"),
    "floordiv": (
        "$T @($T a, $T b)",
        """
        const $T rest = eqsat_tmod_$NAME(a, b);
        return eqsat_tdiv_$NAME(a, b) - (rest != 0 && (rest < 0) != (b < 0));""",
    ),
    "mod": (
        "$T @($T a, $T b)",
        """
        const $T rest = eqsat_tmod_$NAME(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;""",
    ),
    "trips": (
        "$T @(int64_t from, int64_t to, $T step)",
        "return from < to ? (($T)to - ($T)from - 1) / step + 1 : 0;",
    ),
    # Given any other product, gcc 12 may vectorize these two with the instruction for the wrong signedness.
    "mulhi_i16": ("$T @($T a, $T b)", "return ($T)((int32_t)a * b >> 16);"),
    "mulhi_u16": ("$T @($T a, $T b)", "return ($T)((uint32_t)a * b >> 16);"),
    "mulhi_u32": (
        "$T @($T a, $T b)",
        """
        #ifdef __CUDA_ARCH__
        return __umulhi(a, b);
        #else
        return (uint32_t)((uint64_t)a * b >> 32);
        #endif""",
    ),
    "mulhi_u64": (
        "$T @($T a, $T b)",
        """
        #ifdef __CUDA_ARCH__
        return __umul64hi(a, b);
        #else
        const uint64_t low = 0xffffffff, middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
        return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & low) * (b >> 32) + (middle & low)) >> 32);
        #endif""",
    ),
    "mulhi_i64": (
        "$T @($T a, $T b)",
        "return ($T)(eqsat_mulhi_u64(($U)a, ($U)b) - (a < 0 ? ($U)b : 0) - (b < 0 ? ($U)a : 0));",
    ),
    "mulshift": (
        "$T @($T a, $T b, $T shift)",
        """
        #ifdef __CUDA_ARCH__
        uint64_t product;  // nvcc, left to itself, may multiply all 64 bits
        asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
        #else
        const uint64_t product = (uint64_t)a * b;
        #endif
        return (uint32_t)(product >> shift);""",
    ),
    "scale": (
        "uint32_t @(uint64_t d)",
        """
        uint32_t bits = 0;  // log2(d), rounded up
        while (bits < 63 && (uint64_t)1 << bits < d) bits++;
        return bits;""",
    ),
    "shift": ("$T @(uint64_t d)", "return d >> 32 ? 0 : 31 + eqsat_scale_u64(d);"),
    "reciprocal": (
        "$T @(uint64_t d)",
        """
        // For n below 2^31, n / d is n * reciprocal >> shift.
        if (d == 0 || d >> 32) return 0;
        return (uint32_t)((((uint64_t)1 << eqsat_shift_u32(d)) + d - 1) / d);""",
    ),
    "magic": (
        "$T @(uint64_t d)",
        """
        // n / d is (mulhi(n, magic) + n) >> scale, where magic is 2^$BITS * (2^scale - d) / d + 1.
        uint64_t rest = ((uint64_t)1 << eqsat_scale_u64(d)) - d, quotient = 0;
        for (int bit = 0; bit < $BITS; bit++) {
            quotient = quotient * 2 + (rest * 2 >= d);
            rest = rest * 2 >= d ? rest * 2 - d : rest * 2;
        }
        return ($T)(quotient + 1);""",
    ),
    "saturate": (
        "$T @($S x)",
        """
        const $T limit = x > 0 ? $MAX : x < 0 ? $MIN : 0;
        return ((x > $LOW) & (x < $HIGH)) ? ($T)x : limit;""",
    ),
    # Of two floats, a NaN wins. The `left` forms are for where only `a` can be one.
    "leftmin": ("$T @($T a, $T b)", "return a >= b ? b : a;"),
    "leftmax": ("$T @($T a, $T b)", "return a <= b ? b : a;"),
    "nanmin": ("$T @($T a, $T b)", "const $T least = a < b ? a : b;\nreturn a != a ? a : least;"),
    "nanmax": ("$T @($T a, $T b)", "const $T most = a > b ? a : b;\nreturn a != a ? a : most;"),
    **{
        f"gpu{op}": (
            "$T @($T a, $T b)",
            f"""
            #if __CUDA_ARCH__ >= 800
            asm("{op}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
            #else
            return a {symbol} b || a != a ? a : b;
            #endif""",
        )
        for op, symbol in (("min", "<"), ("max", ">"))
    },
    "unpack_bf16": ("float @(uint16_t bits)", "return eqsat_bitcast_f32_u32((uint32_t)bits << 16);"),
    "pack_bf16": (
        "uint16_t @(float x)",
        """
        const uint32_t bits = eqsat_bitcast_u32_f32(x);
        return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);""",
    ),
    "unpack_f16": (
        "float @(uint16_t bits)",
        """
        const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = bits & 0x7fffu;
        const uint32_t tiny = eqsat_bitcast_u32_f32((float)(int32_t)rest * 5.9604644775390625e-8f);  // 2^-24
        const uint32_t normal = (rest << 13) + (rest >= 0x7c00 ? 0x70000000u : 0x38000000u);
        return eqsat_bitcast_f32_u32(sign | (rest < 0x400 ? tiny : normal));""",
    ),
    "pack_f16": (
        "uint16_t @(float x)",
        """
        const uint32_t bits = eqsat_bitcast_u32_f32(x), rest = bits & 0x7fffffff;
        // Adding a half rounds to a multiple of 2^-24, as the subnormal numbers are.
        const uint32_t tiny = eqsat_bitcast_u32_f32(eqsat_bitcast_f32_u32(rest) + 0.5f) - 0x3f000000;
        const uint32_t normal = (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
        const uint32_t huge = rest > 0x7f800000 ? 0x7e00 : 0x7c00;
        return (uint16_t)((bits >> 16 & 0x8000) | (rest >= 0x47800000 ? huge : rest < 0x38800000 ? tiny : normal));""",
    ),
    "oddround": (
        "float @(double x)",
        """
        // An inexact result is made odd, so that rounding it to fewer bits is as good as rounding just once.
        const float near = (float)x;
        const uint32_t bits = eqsat_bitcast_u32_f32(near) - (fabs(near) > fabs(x));
        return near == x || x != x ? near : eqsat_bitcast_f32_u32(bits | 1);""",
    ),
    "oddsum": (
        "double @(double a, double b)",
        """
        // An inexact sum is made odd, so that rounding it to fewer bits is as good as rounding just once.
        const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
        const uint64_t bits = eqsat_bitcast_u64_f64(sum) - ((error < 0) != (sum < 0));
        return error == 0 || error != error ? sum : eqsat_bitcast_f64_u64(bits | 1);""",
    ),
}


# What a GPU does in one instruction: the first architecture that has it, and the code.
_INSTRUCTIONS = {
    "unpack_f16": (500, 'float x;\nasm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));\nreturn x;'),
    "pack_f16": (500, 'uint16_t bits;\nasm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));\nreturn bits;'),
    "pack_bf16": (800, 'uint16_t bits;\nasm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));\nreturn bits;'),
}


def spelled(op: str, type_: Type, args: list[Value], dialect: Dialect) -> Value:
    """A call of what the operation table names, on operands of a machine type."""
    function = OPS[op].spellings[dialect.name].function
    return call(Template(function).substitute(words_for(type_)), type_, *args) if function else helper(op, type_, *args)


def is_helper(name: str) -> bool:
    return name in _UNTYPED or bool(re.fullmatch(rf"{HELPER_PREFIX}[a-z\d]+(_([iuf]|bf)\d+)+", name))


def definition(name: str, dialect: Dialect) -> tuple[str, str]:
    """A helper's text, and the header that it needs if any."""
    if name in _UNTYPED:
        return _UNTYPED[name], ""
    typed = name.removeprefix(HELPER_PREFIX)
    stem, *type_names = typed.split("_")
    if stem.startswith("atomic"):
        return atomic_helper(name, stem.removeprefix("atomic"), TYPES[type_names[0]], dialect), ""
    header = ""
    if stem == "bitcast":
        signature, body = "$T @($S x)", dialect.pun
    elif typed not in _HELPERS and stem in OPS and (spelling := OPS[stem].spellings.get(dialect.name)):
        signature = f"$T @({', '.join(f'$T {parameter}' for parameter in 'abc'[: OPS[stem].arity])})"
        body, header = spelling.body, spelling.header
    else:
        signature, body = _HELPERS.get(typed) or _HELPERS[stem]
    if dialect.name == "cuda" and typed in _INSTRUCTIONS:
        first, instruction = _INSTRUCTIONS[typed]
        body = f"#if __CUDA_ARCH__ >= {first}\n{instruction}\n#else\n{dedent(body).strip()}\n#endif"
    body = indent(dedent(body).strip(), "    ", lambda line: line[0] != "#")
    text = Template(f"{dialect.inline} {signature.replace('@', name)} {{\n{body}\n}}")
    return text.substitute(words_for(held(TYPES[type_names[0]]), held(TYPES[type_names[-1]]))), header


def words_for(type_: Type, source: Type | None = None) -> dict[str, str]:
    suffix = "f" if (source or type_) is F32 else ""
    words = {"T": c_type(type_), "S": c_type(source or type_), "NAME": type_.name, "BITS": str(type_.bits), "F": suffix}
    if type_.is_integer:
        limit = c_type(type_).removesuffix("_t").upper()
        words |= {"U": c_type(unsigned(promoted(type_))), "MIN": f"{limit}_MIN" if type_.min else "0"}
        words |= {"MAX": f"{limit}_MAX", "LOW": f"{type_.min}.0{suffix}", "HIGH": f"{type_.max + 1}.0{suffix}"}
    return words
