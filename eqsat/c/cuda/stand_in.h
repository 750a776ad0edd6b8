// Stands in for CUDA's headers while a file is read. It is never compiled.
// What has a body here is inlined like any helper. `intrinsics.py` and `library.py` give the rest their meaning.
#pragma clang system_header
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 13000
#define __global__ __attribute__((annotate("global")))
#define __device__ __attribute__((annotate("device")))
#define __constant__ __device__
#define __managed__ __device__
#define __shared__ __attribute__((annotate("shared")))
#define __host__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...) __attribute__((annotate("bounds", __VA_ARGS__)))
#define __align__(bytes) __attribute__((aligned(bytes)))

// Vectors and the launch

#define EQSAT_VECTORS(name, T) \
    struct name##1 { T x; }; \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EQSAT_VECTORS(char, signed char) EQSAT_VECTORS(uchar, unsigned char)
EQSAT_VECTORS(short, short) EQSAT_VECTORS(ushort, unsigned short)
EQSAT_VECTORS(int, int) EQSAT_VECTORS(uint, unsigned)
EQSAT_VECTORS(long, long) EQSAT_VECTORS(ulong, unsigned long)
EQSAT_VECTORS(longlong, long long) EQSAT_VECTORS(ulonglong, unsigned long long)
EQSAT_VECTORS(float, float) EQSAT_VECTORS(double, double)

typedef unsigned uint;
typedef unsigned short ushort;
struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

// The host's side, as far as launches are apt to depend on it

enum cudaError { cudaSuccess };
typedef cudaError cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
void _L(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t = 0);  // as short as the `<<<` that it is put for

// The C library

#define assert(...) __eqsat_assert(bool(__VA_ARGS__))
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
void __eqsat_assert(bool);
inline void __trap() { __eqsat_assert(false); }
extern "C" void *memcpy(void *, const void *, size_t) noexcept;
extern "C" void *memset(void *, int, size_t) noexcept;
extern "C" int printf(const char *, ...);

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_inf()
#define HUGE_VALF INFINITY
#define CUDART_INF_F INFINITY
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.31830988618379067154
#define M_2_PI (M_1_PI * 2)
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 (M_SQRT2 / 2)

// The overloads for `float` are templates, which take nothing else, and give way to those of the system's headers.
#define EQSAT_FLOAT template <class T> requires(__is_same(T, float)) T
#define EQSAT_MATH1(fn) extern "C" { double fn(double) noexcept; float fn##f(float) noexcept; } \
    EQSAT_FLOAT fn(T a) { return fn##f(a); } namespace std { using ::fn; using ::fn##f; }
#define EQSAT_MATH2(fn) extern "C" { double fn(double, double) noexcept; float fn##f(float, float) noexcept; } \
    EQSAT_FLOAT fn(T a, T b) { return fn##f(a, b); } namespace std { using ::fn; using ::fn##f; }
EQSAT_MATH1(sqrt) EQSAT_MATH1(rsqrt) EQSAT_MATH1(cbrt) EQSAT_MATH1(fabs) EQSAT_MATH1(erf) EQSAT_MATH1(erfc)
EQSAT_MATH1(floor) EQSAT_MATH1(ceil) EQSAT_MATH1(trunc) EQSAT_MATH1(rint) EQSAT_MATH1(nearbyint) EQSAT_MATH1(round)
EQSAT_MATH1(exp) EQSAT_MATH1(exp2) EQSAT_MATH1(expm1) EQSAT_MATH1(log) EQSAT_MATH1(log2) EQSAT_MATH1(log10)
EQSAT_MATH1(log1p) EQSAT_MATH1(sin) EQSAT_MATH1(cos) EQSAT_MATH1(tan) EQSAT_MATH1(asin) EQSAT_MATH1(acos)
EQSAT_MATH1(atan) EQSAT_MATH1(sinh) EQSAT_MATH1(cosh) EQSAT_MATH1(tanh) EQSAT_MATH1(asinh) EQSAT_MATH1(acosh)
EQSAT_MATH1(atanh)
EQSAT_MATH2(pow) EQSAT_MATH2(atan2) EQSAT_MATH2(hypot) EQSAT_MATH2(fmod) EQSAT_MATH2(fdim) EQSAT_MATH2(copysign)
EQSAT_MATH2(fmax) EQSAT_MATH2(fmin) EQSAT_MATH2(remainder)
extern "C" { double fma(double, double, double) noexcept; float fmaf(float, float, float) noexcept; }
extern "C" { long lrintf(float) noexcept; long lroundf(float) noexcept; }
EQSAT_FLOAT fma(T a, T b, T c) { return fmaf(a, b, c); }
template <class T> bool isnan(T a) { return a != a; }
template <class T> bool isinf(T a) { return __builtin_isinf(a); }
template <class T> bool isfinite(T a) { return __builtin_isfinite(a); }
template <class T> auto abs(T a) { if constexpr (__is_floating_point(T)) return fabs(a); else return a < 0 ? -a : +a; }
template <class A, class B> constexpr auto min(A a, B b) -> decltype(a + b) {
    if constexpr (__is_floating_point(decltype(a + b))) return fmin(a, b); else return a < b ? a : b;
}
template <class A, class B> constexpr auto max(A a, B b) -> decltype(a + b) {
    if constexpr (__is_floating_point(decltype(a + b))) return fmax(a, b); else return a < b ? b : a;
}
namespace std { using ::fma; using ::isnan; using ::isinf; using ::isfinite; }

// Intrinsics. The approximate ones are read as the functions that they approximate.

#define EQSAT_UNARY(R, name, T, result) inline R name(T a) { return result; }
#define EQSAT_BINARY(R, name, T, result) inline R name(T a, T b) { return result; }
template <class R, class T> R __eqsat_bitcast(T);
template <class R, class T> R __eqsat_saturate(T);
template <class T> T __eqsat_popcount(T);
template <class T> T __eqsat_clz(T);
template <class T> T __eqsat_ctz(T);
template <class T> T __eqsat_mulhi(T, T);
template <class T> T __eqsat_fma(T, T, T);
EQSAT_UNARY(float, __expf, float, expf(a)) EQSAT_UNARY(float, __logf, float, logf(a))
EQSAT_UNARY(float, __log2f, float, log2f(a)) EQSAT_UNARY(float, __sinf, float, sinf(a))
EQSAT_UNARY(float, __cosf, float, cosf(a)) EQSAT_UNARY(float, __tanf, float, tanf(a))
EQSAT_UNARY(float, __fsqrt_rn, float, sqrtf(a)) EQSAT_UNARY(float, __frsqrt_rn, float, rsqrtf(a))
EQSAT_UNARY(float, __frcp_rn, float, 1 / a) EQSAT_UNARY(float, __saturatef, float, fminf(fmaxf(a, 0), 1))
EQSAT_BINARY(float, __powf, float, powf(a, b)) EQSAT_BINARY(float, __fdividef, float, a / b)
EQSAT_BINARY(float, __fadd_rn, float, a + b) EQSAT_BINARY(float, __fsub_rn, float, a - b)
EQSAT_BINARY(float, __fmul_rn, float, a * b) EQSAT_BINARY(float, __fdiv_rn, float, a / b)
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline void sincosf(float a, float *sine, float *cosine) { *sine = sinf(a), *cosine = cosf(a); }
inline void __sincosf(float a, float *sine, float *cosine) { sincosf(a, sine, cosine); }
EQSAT_UNARY(int, __float_as_int, float, __eqsat_bitcast<int>(a))
EQSAT_UNARY(unsigned, __float_as_uint, float, __eqsat_bitcast<unsigned>(a))
EQSAT_UNARY(float, __int_as_float, int, __eqsat_bitcast<float>(a))
EQSAT_UNARY(float, __uint_as_float, unsigned, __eqsat_bitcast<float>(a))
EQSAT_UNARY(long long, __double_as_longlong, double, __eqsat_bitcast<long long>(a))
EQSAT_UNARY(double, __longlong_as_double, long long, __eqsat_bitcast<double>(a))
EQSAT_UNARY(int, __float2int_rn, float, __eqsat_saturate<int>(rintf(a)))
EQSAT_UNARY(int, __float2int_rd, float, __eqsat_saturate<int>(floorf(a)))
EQSAT_UNARY(int, __float2int_ru, float, __eqsat_saturate<int>(ceilf(a)))
EQSAT_UNARY(int, __float2int_rz, float, __eqsat_saturate<int>(a))
EQSAT_UNARY(float, __int2float_rn, int, a)
EQSAT_UNARY(int, __popc, unsigned, __eqsat_popcount(a))
EQSAT_UNARY(int, __popcll, unsigned long long, __eqsat_popcount(a))
EQSAT_UNARY(int, __clz, unsigned, __eqsat_clz(a)) EQSAT_UNARY(int, __clzll, unsigned long long, __eqsat_clz(a))
EQSAT_UNARY(int, __ffs, unsigned, a ? __eqsat_ctz(a) + 1 : 0)
EQSAT_UNARY(int, __ffsll, unsigned long long, a ? __eqsat_ctz(a) + 1 : 0)
EQSAT_BINARY(int, __mulhi, int, __eqsat_mulhi(a, b)) EQSAT_BINARY(unsigned, __umulhi, unsigned, __eqsat_mulhi(a, b))
EQSAT_BINARY(long long, __mul64hi, long long, __eqsat_mulhi(a, b))
EQSAT_BINARY(unsigned long long, __umul64hi, unsigned long long, __eqsat_mulhi(a, b))

template <class T> struct __eqsat_same { typedef T type; };
#define EQSAT_LIKE(T) typename __eqsat_same<T>::type
#define EQSAT_LOAD(name) template <class T> T name(const T *p) { return *p; }
#define EQSAT_STORE(name) template <class T> void name(T *p, EQSAT_LIKE(T) value) { *p = value; }
EQSAT_LOAD(__ldg) EQSAT_LOAD(__ldca) EQSAT_LOAD(__ldcg) EQSAT_LOAD(__ldcs) EQSAT_LOAD(__ldlu)
EQSAT_STORE(__stwb) EQSAT_STORE(__stcg) EQSAT_STORE(__stcs) EQSAT_STORE(__stwt)

// Half precision

#define EQSAT_HALVES(H, H2, h, h2) \
    struct alignas(4) H2 { H x, y; }; \
    EQSAT_UNARY(float, __##h##2float, H, a) EQSAT_UNARY(H, __float2##h, float, H(a)) \
    EQSAT_UNARY(H, __float2##h##_rn, float, H(a)) EQSAT_UNARY(H, __double2##h, double, H(a)) \
    EQSAT_UNARY(H, __int2##h##_rn, int, H(a)) \
    EQSAT_UNARY(H, __ushort_as_##h, unsigned short, __eqsat_bitcast<H>(a)) \
    EQSAT_UNARY(unsigned short, __##h##_as_ushort, H, __eqsat_bitcast<unsigned short>(a)) \
    EQSAT_UNARY(H, __hneg, H, -a) EQSAT_UNARY(H, __habs, H, H(fabsf(a))) \
    EQSAT_BINARY(H, __hadd, H, a + b) EQSAT_BINARY(H, __hsub, H, a - b) \
    EQSAT_BINARY(H, __hmul, H, a * b) EQSAT_BINARY(H, __hdiv, H, a / b) \
    EQSAT_BINARY(H, __hmax, H, H(fmaxf(a, b))) EQSAT_BINARY(H, __hmin, H, H(fminf(a, b))) \
    EQSAT_BINARY(bool, __hlt, H, a < b) EQSAT_BINARY(bool, __hgt, H, a > b) EQSAT_BINARY(bool, __heq, H, a == b) \
    EQSAT_BINARY(bool, __hle, H, a <= b) EQSAT_BINARY(bool, __hge, H, a >= b) \
    inline H __hfma(H a, H b, H c) { return __eqsat_fma(a, b, c); } \
    EQSAT_BINARY(H2, __halves2##h2, H, (H2{a, b})) EQSAT_BINARY(H2, make_##h2, H, (H2{a, b})) \
    EQSAT_BINARY(H2, __floats2##h2##_rn, float, (H2{H(a), H(b)})) \
    EQSAT_UNARY(H2, __float2##h2##_rn, float, (H2{H(a), H(a)})) EQSAT_UNARY(H2, __##h##2##h2, H, (H2{a, a})) \
    EQSAT_UNARY(H2, __float22##h2##_rn, float2, (H2{H(a.x), H(a.y)})) \
    EQSAT_UNARY(float2, __##h2##2float2, H2, (float2{a.x, a.y})) \
    EQSAT_UNARY(float, __low2float, H2, a.x) EQSAT_UNARY(float, __high2float, H2, a.y) \
    EQSAT_UNARY(H, __low2##h, H2, a.x) EQSAT_UNARY(H, __high2##h, H2, a.y) \
    EQSAT_PAIRS(H2, __hadd2, +) EQSAT_PAIRS(H2, __hsub2, -) EQSAT_PAIRS(H2, __hmul2, *) EQSAT_PAIRS(H2, __h2div, /) \
    inline H2 __hfma2(H2 a, H2 b, H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
#define EQSAT_PAIRS(H2, name, op) \
    EQSAT_BINARY(H2, name, H2, (H2{a.x op b.x, a.y op b.y})) EQSAT_BINARY(H2, operator op, H2, name(a, b)) \
    inline void operator op##=(H2 &a, H2 b) { a = name(a, b); }
typedef _Float16 __half, half;
typedef __bf16 __nv_bfloat16, nv_bfloat16;
EQSAT_HALVES(__half, __half2, half, half2)
EQSAT_HALVES(__nv_bfloat16, __nv_bfloat162, bfloat16, bfloat162)
typedef __half2 half2;
typedef __nv_bfloat162 nv_bfloat162;

// Atomics and warps

#define EQSAT_ATOMIC(name, op) template <class T> T __eqsat_atomic_##op(T *, T); \
    template <class T> T name(T *p, EQSAT_LIKE(T) value) { return __eqsat_atomic_##op(p, value); }
EQSAT_ATOMIC(atomicAdd, add) EQSAT_ATOMIC(atomicMin, min) EQSAT_ATOMIC(atomicMax, max) EQSAT_ATOMIC(atomicAnd, and)
EQSAT_ATOMIC(atomicOr, or) EQSAT_ATOMIC(atomicXor, xor) EQSAT_ATOMIC(atomicExch, exchange)
template <class T> T __eqsat_atomic_cas(T *, T value, T expected);
template <class T> T atomicCAS(T *p, EQSAT_LIKE(T) expected, EQSAT_LIKE(T) value) {
    return __eqsat_atomic_cas(p, value, expected);
}
template <class T> T atomicSub(T *p, EQSAT_LIKE(T) value) { return atomicAdd(p, T(0u - value)); }
unsigned atomicInc(unsigned *, unsigned), atomicDec(unsigned *, unsigned), __activemask();
void __syncthreads(), __threadfence(), __threadfence_block();

#define EQSAT_SHUFFLE(name, op) template <class T> T __eqsat_warp_##op(unsigned, T, int, int); \
    template <class T> T name(unsigned mask, T value, int lane, int width = 32) { \
        return __eqsat_warp_##op(mask, value, lane, width); \
    }
EQSAT_SHUFFLE(__shfl_sync, shuffle) EQSAT_SHUFFLE(__shfl_up_sync, shuffle_up)
EQSAT_SHUFFLE(__shfl_down_sync, shuffle_down) EQSAT_SHUFFLE(__shfl_xor_sync, shuffle_xor)
#define EQSAT_VOTE(R, op) R __eqsat_warp_##op(unsigned, bool); \
    inline R __##op##_sync(unsigned mask, int vote) { return __eqsat_warp_##op(mask, vote); }
EQSAT_VOTE(unsigned, ballot) EQSAT_VOTE(int, any) EQSAT_VOTE(int, all)
void __eqsat_warp_sync(unsigned);
inline void __syncwarp(unsigned mask = ~0u) { __eqsat_warp_sync(mask); }

namespace cooperative_groups {
struct thread_block {
    static void sync() { __syncthreads(); }
    static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
    static dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
    static dim3 group_dim() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
};
template <unsigned N> requires(N <= 32) struct thread_block_tile {
    static constexpr unsigned size() { return N; }
    static constexpr unsigned num_threads() { return N; }
    static unsigned thread_rank() { return thread_block::thread_rank() % N; }
    static unsigned meta_group_rank() { return thread_block::thread_rank() / N; }
    static unsigned meta_group_size() { return (thread_block::size() + N - 1) / N; }
    static unsigned first_lane() { return thread_block::thread_rank() % 32 / N * N; }
    static unsigned mask() { return N == 32 ? ~0u : ~0u >> (32 - N) << first_lane(); }
    static void sync() { __syncwarp(mask()); }
    template <class T> static T shfl(T value, int lane) { return __shfl_sync(mask(), value, lane, N); }
    template <class T> static T shfl_up(T value, int by) { return __shfl_up_sync(mask(), value, by, N); }
    template <class T> static T shfl_down(T value, int by) { return __shfl_down_sync(mask(), value, by, N); }
    template <class T> static T shfl_xor(T value, int bits) { return __shfl_xor_sync(mask(), value, bits, N); }
    static unsigned ballot(int vote) { return (__ballot_sync(mask(), vote) & mask()) >> first_lane(); }
    static int any(int vote) { return __any_sync(mask(), vote); }
    static int all(int vote) { return __all_sync(mask(), vote); }
};
inline thread_block this_thread_block() { return {}; }
template <unsigned N> thread_block_tile<N> tiled_partition(thread_block) { return {}; }
template <class Group> void sync(Group group) { group.sync(); }
#define EQSAT_OPERATOR(name, result) template <class T> struct name { T operator()(T a, T b) const { return result; } };
EQSAT_OPERATOR(plus, a + b) EQSAT_OPERATOR(less, b < a ? b : a) EQSAT_OPERATOR(greater, a < b ? b : a)
EQSAT_OPERATOR(bit_and, a & b) EQSAT_OPERATOR(bit_or, a | b) EQSAT_OPERATOR(bit_xor, a ^ b)
template <unsigned N, class T, class Combine> auto reduce(thread_block_tile<N> tile, T given, Combine combine) {
    decltype(combine(given, given)) value = given;
    for (int bits = N / 2; bits > 0; bits /= 2) value = combine(value, tile.shfl_xor(value, bits));
    return value;
}
}
