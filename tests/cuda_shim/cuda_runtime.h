// Just enough of CUDA to run emitted kernels on a CPU. Threads run one after another, last first, so that code which
// depends on their order gives a wrong result.
// With BARRIERS defined each has a stack of its own, and runs until it must wait. `emitted.py` rewrites each `<<<...>>>` to a call of `launch`.
#pragma once
#include <math.h>
#include <stdint.h>

#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define __global__
#define __host__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)

enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue = 1, cudaErrorInvalidConfiguration = 9, cudaErrorLaunchFailure = 719 };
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

#ifdef BARRIERS
#include <functional>
#include <ucontext.h>

static struct { ucontext_t context; char stack[1 << 16]; } fibers[1024], *fiber;
static ucontext_t scheduler;
static std::function<void()> work;
static int waiting_at;

#define __syncthreads() (waiting_at = __LINE__, swapcontext(&fiber->context, &scheduler))

static void __attribute__((noinline)) start_fiber() {
    getcontext(&fiber->context);
    fiber->context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, +[] { work(), waiting_at = 0; }, 0);
}

// Threads that stop at different barriers, or that end while others wait, fail the launch.
static void run_block(dim3 block, std::function<void()> thread) {
    work = thread;
    for (fiber = fibers; fiber < fibers + block.size(); fiber++) start_fiber();
    for (int first = -1; first && !last_error;)
        for (uint64_t t = block.size(); t--;) {
            threadIdx = block.at(t);
            swapcontext(&scheduler, &(fiber = fibers + t)->context);
            first = t + 1 == block.size() ? waiting_at : first;
            if (waiting_at != first) last_error = cudaErrorLaunchFailure;
        }
}
#else
template <class Thread>
static void run_block(dim3 block, Thread thread) {
    for (uint64_t t = block.size(); t--;) threadIdx = block.at(t), thread();
}
#endif

template <class Kernel>
static auto launch(Kernel kernel, dim3 grid, dim3 block, int, cudaStream_t) {
    return [=](auto... args) {
        const bool fits = grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535 && block.size() <= 1024 && block.z <= 64;
        if (!fits || !grid.size() || !block.size()) {
            last_error = cudaErrorInvalidConfiguration;
            return;
        }
        for (uint64_t b = grid.size(); b--;) {
            blockIdx = grid.at(b);
            run_block(block, [&] { kernel(args...); });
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
