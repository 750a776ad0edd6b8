// Copies the k by k patch around each pixel, with zeros beyond the edges. A grid-stride loop.
__global__ void gather_patches(const float *x, float *out, int total, int height, int width, int k) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += blockDim.x * gridDim.x) {
        int rest = i;
        const int column = rest % width;
        rest /= width;
        const int row = rest % height;
        rest /= height;
        const int channel = rest / (k * k);
        const int y = row + rest / k % k - k / 2, z = column + rest % k - k / 2;
        out[i] = y >= 0 && y < height && z >= 0 && z < width ? x[(channel * height + y) * width + z] : 0.0f;
    }
}

void patches(const float *x, float *out, int channels, int height, int width, int k) {
    const int total = channels * k * k * height * width;
    gather_patches<<<(total + 1023) / 1024, 256>>>(x, out, total, height, width, k);
}
