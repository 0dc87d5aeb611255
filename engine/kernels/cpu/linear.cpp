// A linear layer over prepacked weights, with the norm before it and the gate or residual after it.
//
// A row's sums are taken in the same order whatever the other rows are, so neighbours never change a result.
#include <omp.h>

#include "vector.h"
#if defined(__AVX2__)
#include <immintrin.h>
#endif

struct Matrix {
    const char* panels;        // [groups, panels, inputs], each element a format's PANEL weights
    const float* scales;       // [groups, panels, PANEL], for int8
    const float* bias;         // the same shape, or null
    const float* norm_weight;  // [inputs], or null
    const float* norm_bias;    // [inputs] for a layer norm, or null for an RMS norm
    float eps;
    int32_t weight_bytes, groups, inputs, outputs;  // `inputs` and `outputs` are each group's
    int32_t gated;                                  // A panel holds WIDTH gates, then their values.
};

constexpr int PANEL = 2 * WIDTH;  // columns
constexpr int TILE_ROWS = 6;      // Their sums take 12 of AVX2's 16 registers.
constexpr int BLOCK_ROWS = 48;    // that share one pass over the weights
constexpr int CHUNK = 256;        // inputs: their weights stay in L1, and int8's sums within 31 bits
constexpr int STRIP = 4;          // inputs per turn of the inner loop, to which the count is padded
constexpr int64_t PARALLEL_FROM = 1 << 16;  // products

struct Float32 {
    using Input = float;
    using Sums = Floats;
    static constexpr int STEP = 1, BYTES = 4;
    static constexpr int RUN = 32;  // inputs in one partial sum, whose rounding error grows with its length
    INLINE Floats weights(const char* at, int half) { return load(at + half * sizeof(Floats)); }
    INLINE Floats times(Floats weights, const float* x) { return weights * *x; }
};

// Float32 weights whose low 16 bits are zero, as a checkpoint in bfloat16 gives. Two share a word.
struct Halved : Float32 {
    static constexpr int BYTES = 2;
    INLINE Floats weights(const char* at, int half) {
        Ints pairs = load<Ints>(at);
        return (Floats)(half ? pairs & -65536 : pairs << 16);
    }
};

// Each lane holds a column's weights for two inputs. The inputs have 16 bits, which cost no more than 8.
struct Int8 {
    using Input = int16_t;
    using Sums = Ints;
    static constexpr int STEP = 2, BYTES = 1, RUN = CHUNK;
    typedef int8_t Bytes __attribute__((vector_size(2 * WIDTH)));
    typedef int16_t Shorts __attribute__((vector_size(4 * WIDTH)));

    INLINE Ints weights(const char* at, int half) {
        at += half * sizeof(Bytes);
#if defined(__AVX512BW__)
        return (Ints)_mm512_cvtepi8_epi16(load<__m256i>(at));
#elif defined(__AVX2__)
        return (Ints)_mm256_cvtepi8_epi16(load<__m128i>(at));
#else
        return (Ints) __builtin_convertvector(load<Bytes>(at), Shorts);
#endif
    }

    INLINE Ints times(Ints weights, const int16_t* x) {
#if defined(__AVX512BW__)
        return (Ints)_mm512_madd_epi16((__m512i)weights, _mm512_set1_epi32(load<int32_t>(x)));
#elif defined(__AVX2__)
        return (Ints)_mm256_madd_epi16((__m256i)weights, _mm256_set1_epi32(load<int32_t>(x)));
#else
        return (weights << 16 >> 16) * x[0] + (weights >> 16) * x[1];
#endif
    }
};

// Otherwise the compiler reorders a strip's integer sums, and runs out of registers.
template <class Sums>
INLINE void keep_in_registers(Sums& low, Sums& high) {
#if defined(__AVX2__)
    asm("" : "+v"(low), "+v"(high));
#endif
}

struct Tile {
    const char *weights, *upcoming;
    int64_t count, stride, upcoming_step;
};

template <class Format, int ROWS>
static __attribute__((noinline)) void multiply(Tile tile, const typename Format::Input* x,
                                               Floats (*sums)[2]) {
    constexpr int BYTES = Format::BYTES * PANEL;  // per input
    for (auto* end = x + tile.count; x < end;) {
        typename Format::Sums partial[ROWS][2] = {};
        for (auto* pause = std::min(x + Format::RUN, end); x < pause; x += STRIP) {
            // Spread over all tiles of a chunk, so that memory is busy while they compute.
            UNROLLED for (int line = 0; line < STRIP * BYTES; line += 64)
                __builtin_prefetch(tile.upcoming + line);
            UNROLLED for (int i = 0; i < STRIP; i += Format::STEP) {
                auto low = Format::weights(tile.weights + i * BYTES, 0),
                     high = Format::weights(tile.weights + i * BYTES, 1);
                UNROLLED for (int row = 0; row < ROWS; row++) {
                    partial[row][0] += Format::times(low, x + row * tile.stride + i);
                    partial[row][1] += Format::times(high, x + row * tile.stride + i);
                    keep_in_registers(partial[row][0], partial[row][1]);
                }
            }
            tile.weights += STRIP * BYTES;
            tile.upcoming += tile.upcoming_step;
        }
        UNROLLED for (int row = 0; row < ROWS; row++) UNROLLED for (int half = 0; half < 2; half++)
            sums[row][half] += __builtin_convertvector(partial[row][half], Floats);
    }
}

template <class Format>
static void multiply_panel(const char* weights, const typename Format::Input* x, int rows, int64_t count,
                           int64_t stride, Floats (*sums)[2]) {
    static constexpr decltype(&multiply<Format, 1>) BY_ROWS[] = {
        multiply<Format, 1>, multiply<Format, 2>, multiply<Format, 3>,
        multiply<Format, 4>, multiply<Format, 5>, multiply<Format, TILE_ROWS>};
    constexpr int BYTES = Format::BYTES * PANEL;  // per input
    int tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
    for (int64_t start = 0; start < count; start += CHUNK) {
        int64_t length = std::min<int64_t>(CHUNK, count - start);
        const char* chunk = weights + start * BYTES;
        for (int tile = 0, row = 0; tile < tiles; tile++) {
            int height = (rows - row) / (tiles - tile);
            const char* upcoming = chunk + CHUNK * BYTES + length * BYTES * tile / tiles;
            Tile work = {chunk, upcoming, length, stride, (STRIP * BYTES + tiles - 1) / tiles};
            BY_ROWS[height - 1](work, x + row * stride + start, sums + row);
            row += height;
        }
    }
}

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

// Each returns the scale of its row.
static float prepare(const Matrix& matrix, const float* x, float* out) {
    normalize(matrix, x, out);
    return 1;
}

static float prepare(const Matrix& matrix, const float* x, int16_t* out) {
    int count = matrix.inputs;
    float *row = scratch<float>(count), peak = 1e-30f, sum = 0;
    normalize(matrix, x, row);
#pragma omp simd reduction(max : peak) reduction(+ : sum)
    for (int i = 0; i < count; i++) {
        peak = std::max(peak, std::abs(row[i]));
        sum += row[i];
    }
    if (!std::isfinite(sum)) return NAN;  // Integers would hide it.
    float scale = 32767 / peak;
    for (int i = 0; i < count; i++) out[i] = int(row[i] * scale + 32768.5f) - 32768;
    return peak / 32767;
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
    int64_t inputs = (matrix.inputs + STRIP - 1) / STRIP * STRIP;
    int64_t stride = inputs + 32;  // not a power of two, which would crowd the rows into a few cache sets
    int64_t tasks = (x.count + BLOCK_ROWS - 1) / BLOCK_ROWS * matrix.groups * panels;
#pragma omp parallel if (x.count * inputs * matrix.groups * panels * PANEL >= PARALLEL_FROM)
    {
        auto* block = scratch<typename Format::Input>(BLOCK_ROWS * stride);
        float row_scales[BLOCK_ROWS];
        Floats sums[BLOCK_ROWS][2];
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        int64_t begin = tasks * thread / threads, end = tasks * (thread + 1) / threads;
        for (int64_t task = begin; task < end; task++) {
            int64_t panel = task % panels, group = task / panels % matrix.groups;
            int64_t first = task / panels / matrix.groups * BLOCK_ROWS, index = group * panels + panel;
            int rows = std::min<int64_t>(BLOCK_ROWS, x.count - first);
            if (task == begin || panel == 0)
                for (int row = 0; row < rows; row++) {
                    row_scales[row] =
                        prepare(matrix, x[first + row] + group * matrix.inputs, block + row * stride);
                    std::fill_n(block + row * stride + matrix.inputs, STRIP, 0);
                }

            std::memset(sums, 0, rows * sizeof *sums);
            const char* weights = matrix.panels + index * inputs * Format::BYTES * PANEL;
            multiply_panel<Format>(weights, block, rows, inputs, stride, sums);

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

extern "C" void linear(const Matrix* matrix, const float* x, int64_t sequences, int64_t per_sequence,
                       int64_t sequence_stride, int64_t stride, float* out, int64_t add) {
    auto run = matrix->weight_bytes == 4   ? apply<Float32>
               : matrix->weight_bytes == 2 ? apply<Halved>
                                           : apply<Int8>;
    run(*matrix, {x, sequences * per_sequence, per_sequence, sequence_stride, stride}, out, add);
}
