// A linear layer over prepacked weights, with the norm before it and the gate or residual after it.
//
// A row's sums are taken in the same order whatever the other rows are, so neighbours never change a result.
#include <omp.h>

#include <array>
#include <type_traits>
#include <utility>

#include "byte_formats.h"
#include "wide_formats.h"

struct Matrix {
    const char* panels;        // [groups, panels, strips], each strip laid out as its format says
    const float* scales;       // [groups, panels, PANEL], for int8
    const float* bias;         // the same shape, or null
    const float* norm_weight;  // [inputs], or null
    const float* norm_bias;    // [inputs] for a layer norm, or null for an RMS norm
    float eps;
    int32_t weight_bits, groups, inputs, outputs;  // `inputs` and `outputs` are each group's
    int32_t gated;                                 // A panel holds WIDTH gates, then their values.
};

using Int8 = std::conditional_t<HAS_DOT, DottedInt8, WidenedInt8>;

constexpr int BLOCK_ROWS = 48;              // that share one pass over the weights
constexpr int64_t PARALLEL_FROM = 1 << 16;  // products

template <class Format, int... LESS_ONE>
static constexpr auto tiles_by_height(std::integer_sequence<int, LESS_ONE...>) {
    return std::array{&Format::template multiply<LESS_ONE + 1>...};
}

// How a block's rows are shared among tiles of nearly equal height.
template <class Format>
struct Tiling {
    int count, heights[BLOCK_ROWS];
    int64_t upcoming_step;

    void cover(int rows) {
        count = (rows + Format::TILE_ROWS - 1) / Format::TILE_ROWS;
        for (int tile = 0; tile < count; tile++) rows -= heights[tile] = rows / (count - tile);
        upcoming_step = (Format::STRIP_BYTES + count - 1) / count;
    }

    void multiply_panel(const char* weights, const typename Format::Input* x, int64_t strips, int64_t stride,
                        Floats (*sums)[2]) const {
        static constexpr auto BY_HEIGHT =
            tiles_by_height<Format>(std::make_integer_sequence<int, Format::TILE_ROWS>());
        constexpr int STRIPS = CHUNK / Format::STRIP;
        for (int64_t start = 0; start < strips; start += STRIPS) {
            const char* chunk = weights + start * Format::STRIP_BYTES;
            int64_t length = std::min<int64_t>(STRIPS, strips - start);
            Tile tile = {chunk, chunk + STRIPS * Format::STRIP_BYTES, length, stride, upcoming_step};
            auto* inputs = x + start * Format::STRIP / Format::PER_INPUT;
            for (int index = 0, row = 0; index < count; row += heights[index++]) {
                BY_HEIGHT[heights[index] - 1](tile, inputs + row * stride, sums + row);
                tile.upcoming += tile.strips * upcoming_step;
            }
        }
    }
};

static void normalize(const Matrix& matrix, const float* x, float* __restrict out) {
    int count = matrix.inputs;
    if (!matrix.norm_weight) {
        std::copy_n(x, count, out);
        return;
    }
    float mean = 0;
    if (matrix.norm_bias) {
#pragma omp simd reduction(+ : mean)
        for (int i = 0; i < count; i++) mean += x[i];
        mean /= count;
    }
    for (int i = 0; i < count; i++) out[i] = x[i] - mean;
    float scale = 1 / std::sqrt(dot(out, out, count) / count + matrix.eps);
    for (int i = 0; i < count; i++) out[i] *= scale * matrix.norm_weight[i];
    if (matrix.norm_bias)
        for (int i = 0; i < count; i++) out[i] += matrix.norm_bias[i];
}

// Returns the scale of the row, which is padded with zeros to `count` inputs.
template <class Format>
static float prepare(const Matrix& matrix, const float* x, int count, typename Format::Input* out) {
    if constexpr (std::is_same_v<typename Format::Input, float>) {
        normalize(matrix, x, out);
        std::fill(out + matrix.inputs, out + count, 0);
        return 1;
    } else {
        float* row = scratch<float>(count + WIDTH);
        normalize(matrix, x, row);
        std::fill(row + matrix.inputs, row + count + WIDTH, 0);
        return Format::encode(row, count, out);
    }
}

INLINE void write(Floats values, float* out, int64_t room, bool add) {
    if (room >= WIDTH)
        store(out, add ? load(out) + values : values);
    else
        for (int i = 0; i < room; i++) out[i] = add ? out[i] + values[i] : values[i];
}

// The input's rows come in sequences, and may overlap as a convolution's windows do.
struct Rows {
    const float* first;
    int64_t count, per_sequence, sequence_stride, stride;
    const float* operator[](int64_t row) const {
        return first + row / per_sequence * sequence_stride + row % per_sequence * stride;
    }
};

template <class Format>
static void apply(const Matrix& matrix, Rows x, float* out, bool add) {
    int64_t columns = matrix.gated ? WIDTH : PANEL, panels = (matrix.outputs + columns - 1) / columns;
    int64_t strips = (matrix.inputs + Format::STRIP - 1) / Format::STRIP, inputs = strips * Format::STRIP;
    // Not a power of two, which would crowd the rows into a few cache sets.
    int64_t stride = (inputs + 32) / Format::PER_INPUT;
    int64_t tasks = (x.count + BLOCK_ROWS - 1) / BLOCK_ROWS * matrix.groups * panels;
#pragma omp parallel if (x.count * inputs * matrix.groups * panels * PANEL >= PARALLEL_FROM)
    {
        auto* block = scratch<typename Format::Input>(BLOCK_ROWS * stride);
        float row_scales[BLOCK_ROWS];
        Floats sums[BLOCK_ROWS][2];
        Tiling<Format> tiling;
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        int64_t begin = tasks * thread / threads, end = tasks * (thread + 1) / threads;
        for (int64_t task = begin; task < end; task++) {
            int64_t panel = task % panels, group = task / panels % matrix.groups;
            int64_t first = task / panels / matrix.groups * BLOCK_ROWS, index = group * panels + panel;
            int rows = std::min<int64_t>(BLOCK_ROWS, x.count - first);
            if (task == begin || panel == 0) {
                tiling.cover(rows);
                for (int row = 0; row < rows; row++)
                    row_scales[row] = prepare<Format>(matrix, x[first + row] + group * matrix.inputs, inputs,
                                                      block + row * stride);
            }

            std::memset(sums, 0, rows * sizeof *sums);
            const char* weights = matrix.panels + index * strips * Format::STRIP_BYTES;
            tiling.multiply_panel(weights, block, strips, stride, sums);

            int64_t room = matrix.outputs - panel * columns;
            for (int row = 0; row < rows; row++) {
                Floats* halves = sums[row];
                for (int half = 0; half < 2; half++) {
                    int64_t at = index * PANEL + half * WIDTH;
                    if (matrix.scales) halves[half] *= load(matrix.scales + at) * row_scales[row];
                    if (matrix.bias) halves[half] += load(matrix.bias + at);
                }
                float* target =
                    out + ((first + row) * matrix.groups + group) * matrix.outputs + panel * columns;
                if (matrix.gated) {
                    write(halves[0] / (1 + exp(-halves[0])) * halves[1], target, room, add);
                } else {
                    write(halves[0], target, room, add);
                    write(halves[1], target + WIDTH, room - WIDTH, add);
                }
            }
        }
    }
}

extern "C" int vector_width() { return WIDTH; }

// The inputs that lie side by side in a lane of int8 weights.
extern "C" int int8_step() { return HAS_DOT ? 4 : 2; }

extern "C" void linear(const Matrix* matrix, const float* x, int64_t sequences, int64_t per_sequence,
                       int64_t sequence_stride, int64_t stride, float* out, int64_t add) {
    auto run = matrix->weight_bits == 32   ? apply<Float32>
               : matrix->weight_bits == 16 ? apply<Bfloat16>
               : matrix->weight_bits == 8  ? apply<Int8>
                                           : apply<Int4>;
    run(*matrix, {x, sequences * per_sequence, per_sequence, sequence_stride, stride}, out, add);
}
