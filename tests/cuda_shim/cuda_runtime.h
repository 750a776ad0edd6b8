// Just enough of CUDA to run emitted kernels on a CPU. Threads run one after another, last first, so that code which
// depends on their order gives a wrong result. `emitted.py` rewrites each `<<<...>>>` to a call of `launch`.
#pragma once
#include <math.h>
#include <stdint.h>

#define __global__
#define __host__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)

enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue = 1, cudaErrorInvalidConfiguration = 9 };
typedef struct CUstream_st *cudaStream_t;

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    uint64_t size() const { return (uint64_t)x * y * z; }
    dim3 at(uint64_t n) const { return dim3(n % x, n / x % y, n / x / y); }
};

static dim3 blockIdx, threadIdx;
static cudaError_t last_error;

static inline cudaError_t cudaGetLastError() {
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

template <class Kernel>
static auto launch(Kernel kernel, dim3 grid, dim3 block, int, cudaStream_t) {
    return [=](auto... args) {
        const bool fits = grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535 && block.size() <= 1024 && block.z <= 64;
        if (!fits || !grid.size() || !block.size()) {
            last_error = cudaErrorInvalidConfiguration;
            return;
        }
        for (uint64_t b = grid.size(); b--;)
            for (uint64_t t = block.size(); t--;) {
                blockIdx = grid.at(b);
                threadIdx = block.at(t);
                kernel(args...);
            }
    };
}

static inline float __fadd_rn(float a, float b) { return a + b; }
static inline float __fsub_rn(float a, float b) { return a - b; }
static inline float __fmul_rn(float a, float b) { return a * b; }
static inline double __dadd_rn(double a, double b) { return a + b; }
static inline double __dsub_rn(double a, double b) { return a - b; }
static inline double __dmul_rn(double a, double b) { return a * b; }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline int32_t __float2int_rz(float x) { return x != x ? 0 : (int32_t)fmin(fmax((double)x, INT32_MIN), INT32_MAX); }
static inline uint32_t __float2uint_rz(float x) { return x != x ? 0 : (uint32_t)fmin(fmax((double)x, 0), UINT32_MAX); }
