// The intrinsics and PTX instructions that helpers use on a device, by their definitions in NVIDIA's manuals.
// None shares its method with the helper's portable branch.
#pragma once
#include <math.h>
#include <stdint.h>

static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned __int128)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

static inline int __popcll(unsigned long long x) { return x ? (x & 1) + __popcll(x >> 1) : 0; }
static inline int __popc(unsigned x) { return __popcll(x); }
static inline int __clzll(long long x) { return x ? __clzll((unsigned long long)x >> 1) - 1 : 64; }
static inline int __clz(int x) { return __clzll((unsigned)x) - 32; }
static inline int __ffsll(long long x) { return !x ? 0 : x & 1 ? 1 : 1 + __ffsll(x >> 1); }
static inline int __ffs(int x) { return __ffsll(x); }

static inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned result = 0;
    for (int n = 0; n < 4; n++) result |= (unsigned)(((uint64_t)y << 32 | x) >> 8 * (selector >> 4 * n & 7) & 255) << 8 * n;
    return result;
}

// The bits of the nearest 16-bit float that has so many bits of fraction. A tie goes to the even one.
static inline uint16_t shim_rounded(float x, int fraction) {
    if (x != x) return 0x7fff;
    const int least = 2 - (1 << (14 - fraction)), infinity = 0x7fff >> fraction << fraction;
    const int exponent = x == 0 || isinf(x) || ilogbf(x) < least ? least : ilogbf(x);
    const double bits = ldexp(exponent - least, fraction) + nearbyint(ldexp(fabs((double)x), fraction - exponent));
    return (signbit(x) ? 0x8000 : 0) | (int)fmin(bits, infinity);
}

// `compiler.py` turns an `asm` into a call of the function that is named for its instruction. The result comes first.
static inline void ptx_mul_wide_u32(uint64_t &d, uint32_t a, uint32_t b) { d = (unsigned __int128)a * b; }
static inline void ptx_min_NaN_f32(float &d, float a, float b) { d = isunordered(a, b) ? NAN : a < b || (a == b && signbit(a)) ? a : b; }
static inline void ptx_max_NaN_f32(float &d, float a, float b) { d = isunordered(a, b) ? NAN : a > b || (a == b && signbit(b)) ? a : b; }
static inline void ptx_cvt_rn_f16_f32(uint16_t &d, float a) { d = shim_rounded(a, 10); }
static inline void ptx_cvt_rn_bf16_f32(uint16_t &d, float a) { d = shim_rounded(a, 7); }
static inline void ptx_cvt_f32_f16(float &d, uint16_t a) {
    const int exponent = a >> 10 & 31, fraction = a & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    d = a >> 15 ? -size : size;
}
