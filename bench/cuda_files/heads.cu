// From (batch, token, head, feature) to (batch, head, token, feature). A template, which moves whole vectors.
template <class Vector>
__global__ void swap_axes(const Vector *x, Vector *out, int batch, int tokens, int heads, int width) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= batch * heads * tokens * width) return;
    const int b = i / (heads * tokens * width), rest = i % (heads * tokens * width);
    const int head = rest / (tokens * width), token = rest % (tokens * width) / width;
    out[i] = x[((b * tokens + token) * heads + head) * width + rest % width];
}

void split_heads(const float *x, float *out, int batch, int tokens, int heads, int features) {
    const int width = features / 4, blocks = (batch * heads * tokens * width + 127) / 128;
    swap_axes<float4><<<blocks, 128>>>((const float4 *)x, (float4 *)out, batch, tokens, heads, width);
}
