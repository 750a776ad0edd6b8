// `device` prints the GPU's architecture, its driver's version and its name, or why there is no GPU.
// `device inside` and `device outside` store there, to show whether a sanitizer tells the two apart.
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>

static __global__ void store(int *memory, int at) { memory[at] = 1; }

static cudaError_t describe() {
    cudaDeviceProp device;
    int driver;
    if (const cudaError_t error = cudaGetDeviceProperties(&device, 0)) return error;
    if (const cudaError_t error = cudaDriverGetVersion(&driver)) return error;
    printf("sm_%d%d %d.%d %s\n", device.major, device.minor, driver / 1000, driver % 1000 / 10, device.name);
    return cudaSuccess;
}

static cudaError_t touch(int at) {
    void *memory;
    if (const cudaError_t error = cudaMalloc(&memory, 100 * sizeof(int))) return error;
    store<<<1, 1>>>((int *)memory, at);
    if (const cudaError_t error = cudaGetLastError()) return error;
    return cudaDeviceSynchronize();
}

int main(int count, char **words) {
    const cudaError_t error = count == 1 ? describe() : touch(strcmp(words[1], "outside") ? 99 : 100);
    if (error) printf("%s\n", cudaGetErrorString(error));
    return error != cudaSuccess;
}
