// Just enough of CUDA to run emitted kernels on a CPU. Threads run one after another, last first, so that code which
// depends on their order gives a wrong result.
// With BARRIERS defined each has a stack of its own, and runs until it must wait.
// Each `<<<...>>>` must be rewritten to a call of `launch`, as `compiler.py` does.
// With __CUDA_ARCH__ defined, helpers take their branches for the device, on what `device.h` has.
// Tests set and read the state of the runtime through the variables named `shim_*`.
#pragma once
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <type_traits>

#ifdef __CUDA_ARCH__
#include "device.h"
#endif

#ifndef __clang__  // gcc cannot follow which elements of its slice a thread has written; the interpreter checks that
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local  // as `static`, but it may be `extern` too
#define __global__
#define __host__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)

enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue = 1, cudaErrorMemoryAllocation = 2, cudaErrorInvalidConfiguration = 9, cudaErrorInvalidResourceHandle = 400, cudaErrorLaunchFailure = 719 };
typedef struct CUstream_st *cudaStream_t;

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    uint64_t size() const { return (uint64_t)x * y * z; }
    dim3 at(uint64_t n) const { return dim3(n % x, n / x % y, n / x / y); }
};

struct __align__(16) float4 { float x, y, z, w; };

static dim3 gridDim, blockDim, blockIdx, threadIdx;

// What lies beyond the dynamic shared memory that a launch asked for must stay as it was.
__attribute__((weak)) thread_local __align__(16) unsigned char eqsat_shared[228 << 10];

// Streams 0 to 2 are the current device's. Any other belongs to device `stream / 100`, and stream 13 was destroyed.
// Memory is on device 0, unless `shim_memory` lists its address.
extern "C" {
__attribute__((weak)) cudaError_t shim_error;
__attribute__((weak)) int shim_device;
__attribute__((weak)) long shim_memory[8][3];  // an address, its cudaMemoryType, and its device
__attribute__((weak)) char shim_log[1024];     // of what was queued, while there is room
}

static inline void shim_note(const char *format, long first, long second) {
    const size_t length = strlen(shim_log);
    snprintf(shim_log + length, sizeof shim_log - length, format, first, second);
}

static inline cudaError_t cudaGetLastError() {
    const cudaError_t error = shim_error;
    shim_error = cudaSuccess;
    return error;
}

static inline const char *cudaGetErrorName(cudaError_t error) {
    return error == cudaErrorInvalidResourceHandle ? "cudaErrorInvalidResourceHandle" : "cudaErrorUnknown";
}
static inline const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorInvalidResourceHandle ? "invalid resource handle" : "unknown error";
}

struct cudaDeviceProp { char name[256]; int major, minor; };
static inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) { return *properties = {"CPU shim, not a GPU", 9, 0}, cudaSuccess; }
static inline cudaError_t cudaDriverGetVersion(int *version) { return *version = 0, cudaSuccess; }
static inline cudaError_t cudaDeviceSynchronize() { return cudaGetLastError(); }
static inline cudaError_t cudaGetDevice(int *device) { return *device = shim_device, cudaSuccess; }
static inline cudaError_t cudaSetDevice(int device) { return shim_device = device, cudaSuccess; }

enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
struct cudaPointerAttributes { cudaMemoryType type; int device; };

static inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *pointer) {
    *attributes = {cudaMemoryTypeDevice, 0};
    for (const long *row : shim_memory)
        if (row[0] == (long)pointer) *attributes = {(cudaMemoryType)row[1], (int)row[2]};
    return cudaSuccess;
}

// Memory ends within 16 bytes of a page that nothing may touch.
static const size_t shim_page = 1 << 16;
struct shim_mapping { char *start; size_t length; };  // stands just before it
static inline cudaError_t cudaMalloc(void **memory, size_t bytes) {
    const size_t length = (bytes / shim_page + 3) * shim_page;
    char *const start = (char *)mmap(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + length - shim_page, shim_page, PROT_NONE)) return cudaErrorMemoryAllocation;
    *memory = start + length - shim_page - (bytes + 15) / 16 * 16;
    return ((shim_mapping *)*memory)[-1] = {start, length}, cudaSuccess;
}
static inline cudaError_t cudaFree(void *memory) {
    const shim_mapping mapping = ((shim_mapping *)memory)[-1];
    return munmap(mapping.start, mapping.length) ? cudaErrorInvalidValue : cudaSuccess;
}

enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };
static inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) { return memcpy(to, from, bytes), cudaSuccess; }

static inline bool shim_is_here(cudaStream_t stream) {
    return (long)stream != 13 && ((long)stream <= 2 || (long)stream / 100 == shim_device);
}

typedef struct shim_event { cudaStream_t stream; clock_t time; } *cudaEvent_t;  // where and when it was recorded
enum { cudaEventDisableTiming = 2 };
static inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return *event = new shim_event, cudaSuccess; }
static inline cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }
static inline cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t stop) {
    return *ms = (stop->time - start->time) * 1e3f / CLOCKS_PER_SEC, cudaSuccess;
}
static inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
static inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    *event = {stream, clock()};
    return shim_is_here(stream) ? cudaSuccess : shim_error = cudaErrorInvalidResourceHandle;
}
static inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return shim_note("%ld waits for %ld; ", (long)stream, (long)event->stream), cudaSuccess;
}
static inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return shim_note("the host waits for %ld; ", (long)stream, 0), cudaSuccess;
}

#ifdef BARRIERS
#include <functional>
#include <ucontext.h>

// A thread `waits` at the line of a barrier, at minus that of an operation of its warp, or at 0 once it has ended.
static struct { void *place[5]; int waits; bool goes; unsigned mask, met; uint64_t gives, got[32]; char stack[1 << 16]; } fibers[1024], *fiber;
static void *scheduler[5];
static std::function<void()> work;

// `swapcontext` would make a system call each time.
static void __attribute__((noinline)) shim_jump(void **to) { __builtin_longjmp(to, 1); }
static void __attribute__((noinline)) shim_switch(void **from, void **to) {
    if (!__builtin_setjmp(from)) shim_jump(to);
}

static inline void shim_wait(int line) { fiber->waits = line, shim_switch(fiber->place, scheduler); }
#define __syncthreads() shim_wait(__LINE__)

template <class T> static void shim_meet(int line, unsigned mask, T value) {
    fiber->mask = mask, memcpy(&fiber->gives, &value, sizeof value);
    shim_wait(-line);
}

// By the rules of PTX's `shfl.sync`. What comes from a thread that is not there is rubbish.
template <class T> static T shim_shuffle(int line, char mode, unsigned mask, T value, int b, int width = 32) {
    shim_meet(line, mask, value);
    const int lane = (fiber - fibers) % 32, low = lane & -width, high = low + width - 1;
    b &= 31;
    int j = mode == 'i' ? low | (b & (width - 1)) : mode == 'u' ? lane - b : mode == 'd' ? lane + b : lane ^ b;
    if (mode == 'u' ? j < low : j > high) j = lane;
    memset(&value, 0x33, sizeof value);
    if (fiber->met >> j & 1) memcpy(&value, &fiber->got[j], sizeof value);
    return value;
}

static inline unsigned shim_ballot(int line, unsigned mask, bool vote) {
    shim_meet(line, mask, (uint64_t)vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= (fiber->met >> lane & 1 && fiber->got[lane] ? 1u : 0u) << lane;
    return bits;
}

#define __shfl_sync(...) shim_shuffle(__LINE__, 'i', __VA_ARGS__)
#define __shfl_up_sync(...) shim_shuffle(__LINE__, 'u', __VA_ARGS__)
#define __shfl_down_sync(...) shim_shuffle(__LINE__, 'd', __VA_ARGS__)
#define __shfl_xor_sync(...) shim_shuffle(__LINE__, 'x', __VA_ARGS__)
#define __ballot_sync(mask, vote) shim_ballot(__LINE__, mask, vote)
#define __any_sync(mask, vote) (bool)shim_ballot(__LINE__, mask, vote)
#define __all_sync(mask, vote) std::logical_not<unsigned>()(shim_ballot(__LINE__, mask, !(vote)))
#define __syncwarp(mask) shim_meet(__LINE__, mask, 0)

static void __attribute__((noinline)) enter_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
    makecontext(&context, +[] { for (;; work()) shim_wait(0); }, 0);
    setcontext(&context);
}

// One that has ended takes the next block's work. One that a failed launch left waiting starts afresh.
static void __attribute__((noinline)) start_fiber() {
    fiber->goes = true;
    if (fiber->place[1] && !fiber->waits) return;
    if (!__builtin_setjmp(scheduler)) enter_fiber();
}

// A thread goes on from an operation of its warp once all in its mask are there too, or have ended.
static bool release_warps(uint64_t size) {
    bool any = false;
    for (uint64_t t = 0; t < size; t++) {
        auto &own = fibers[t];
        own.goes = own.waits < 0, own.met = 0;
        for (uint64_t other = t & ~31; own.goes && other < size && other <= (t | 31); other++) {
            if (!(own.mask >> other % 32 & 1) || !fibers[other].waits) continue;
            own.goes = fibers[other].waits == own.waits;
            own.met |= 1u << other % 32, own.got[other % 32] = fibers[other].gives;
        }
        any |= own.goes;
    }
    return any;
}

// Threads that stop at different barriers, or that end while others wait at one, fail the launch.
static void run_block(dim3 block, std::function<void()> thread) {
    work = thread;
    for (fiber = fibers; fiber < fibers + block.size(); fiber++) start_fiber();
    do {
        for (uint64_t t = block.size(); t--;)
            if (fibers[t].goes) threadIdx = block.at(t), shim_switch(scheduler, (fiber = fibers + t)->place);
        if (release_warps(block.size())) continue;
        for (uint64_t t = block.size(); t--;) {
            if (fibers[t].waits != fibers[0].waits || fibers[t].waits < 0) {
                shim_error = cudaErrorLaunchFailure;
                return;
            }
            fibers[t].goes = true;
        }
        if (!fibers[0].waits) return;
    } while (true);
}
#else
template <class Thread>
static void run_block(dim3 block, Thread thread) {
    for (uint64_t t = block.size(); t--;) threadIdx = block.at(t), thread();
}
#endif

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8 };
static int shim_granted = 48 << 10;
template <class Kernel>
static cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute, int bytes) {
    return bytes > 227 << 10 ? shim_error = cudaErrorInvalidValue : (shim_granted = bytes, cudaSuccess);
}

template <class Kernel>
static auto launch(Kernel kernel, dim3 grid, dim3 block, int bytes = 0, cudaStream_t stream = 0) {
    return [=](auto... args) {
        const bool fits = grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535 && block.size() <= 1024 && block.z <= 64;
        if (!fits || bytes < 0 || bytes > shim_granted || !grid.size() || !block.size()) {
            shim_error = cudaErrorInvalidConfiguration;
            return;
        }
        if (!shim_is_here(stream)) {
            shim_error = cudaErrorInvalidResourceHandle;
            return;
        }
        shim_note("launch on %ld of device %ld; ", (long)stream, shim_device);
        for (uint64_t b = grid.size(); b--;) {
            gridDim = grid, blockDim = block, blockIdx = grid.at(b);
            memset(eqsat_shared, 0x55, bytes + 64);
            run_block(block, [&] { kernel(args...); });
            for (int at = bytes; at < bytes + 64; at++)
                if (eqsat_shared[at] != 0x55) shim_error = cudaErrorLaunchFailure;
        }
    };
}

#define SHIM_ATOMIC(name, next) \
    template <class T> static T name(T *element, T value) { const T old = *element; return *element = next, old; }
SHIM_ATOMIC(atomicAdd, old + value)
SHIM_ATOMIC(atomicMin, old < value ? old : value)
SHIM_ATOMIC(atomicMax, old > value ? old : value)
SHIM_ATOMIC(atomicAnd, old & value)
SHIM_ATOMIC(atomicOr, old | value)
SHIM_ATOMIC(atomicXor, old ^ value)
SHIM_ATOMIC(atomicExch, value)
template <class T> static T atomicCAS(T *element, T expected, typename std::decay<T>::type value) {
    return atomicExch(element, *element == expected ? value : *element);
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
