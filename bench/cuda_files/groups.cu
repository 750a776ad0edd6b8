// The largest magnitude in each group of channels, which come last in memory. Shared memory, a barrier and shuffles.
#define THREADS 128

__global__ void find_peaks(const float *x, float *peaks, int channels, int pixels, int groups, int width) {
    __shared__ float of_warp[THREADS / 32];
    const int image = blockIdx.x / groups, group = blockIdx.x % groups;
    float peak = 0.0f;
    for (int i = threadIdx.x; i < pixels * width; i += THREADS)
        peak = fmaxf(peak, fabsf(x[(image * pixels + i / width) * channels + group * width + i % width]));
    for (int distance = 16; distance > 0; distance /= 2) peak = fmaxf(peak, __shfl_down_sync(0xffffffff, peak, distance));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = peak;
    __syncthreads();
    if (threadIdx.x == 0) peaks[blockIdx.x] = fmaxf(fmaxf(of_warp[0], of_warp[1]), fmaxf(of_warp[2], of_warp[3]));
}

void group_peaks(const float *x, float *peaks, int images, int channels, int pixels, int groups) {
    find_peaks<<<images * groups, THREADS>>>(x, peaks, channels, pixels, groups, channels / groups);
}
