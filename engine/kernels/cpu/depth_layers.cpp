// The depth model's layers for one codebook, as `_Layer` in kyutai/device/depth.py runs them.
//
// Each product sweeps the interpreter out of the caches, so hundreds of calls from Python are a large part of
// one stream's tick.
#include "vector.h"

struct Matrix;

extern "C" void linear(const Matrix* matrix, const float* x, int64_t sequences, int64_t per_sequence,
                       int64_t sequence_stride, int64_t stride, float* out, int64_t add);
extern "C" void depth_attention(const float* qkv, float* cache, float* out, int64_t rows, int64_t steps,
                                int64_t step, int64_t heads, int64_t size);

struct Layer {
    const Matrix *qkv, *out, *expand, *contract;
};

// Adds to x [rows, heads * size]. `caches` is [layers, rows, steps, 2, heads, size].
extern "C" void depth_layers(const Layer* layers, float* x, float* caches, int64_t hidden, int64_t step,
                             int64_t count, int64_t rows, int64_t steps, int64_t heads, int64_t size) {
    struct Cell {  // a type of its own, since the kernels that this calls use the scratch floats
        float value;
    };
    int64_t dim = heads * size;
    float* attended = &scratch<Cell>(rows * (dim + std::max(3 * dim, hidden)))->value;
    float* wide = attended + rows * dim;
    for (const Layer* layer = layers; layer < layers + count; layer++, caches += rows * steps * 2 * dim) {
        linear(layer->qkv, x, rows, 1, dim, 0, wide, false);
        depth_attention(wide, caches, attended, rows, steps, step, heads, size);
        linear(layer->out, attended, rows, 1, dim, 0, x, true);
        linear(layer->expand, x, rows, 1, dim, 0, wide, false);
        linear(layer->contract, wide, rows, 1, hidden, 0, x, true);
    }
}
