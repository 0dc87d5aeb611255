// Formats whose weights are multiplied as bytes: int4, and int8 on a machine with a dot product.
//
// x86 multiplies unsigned weights, so they get an offset, whose share is taken out of the sums again. The integer
// sums are exact, so every instruction set gives the same ones.
#pragma once

#include "byte_dot.h"

constexpr int GROUP = 32;  // inputs that share a scale in int4

// A strip is [8 steps, 2 halves, WIDTH columns, 4 inputs]. Its columns' scales are applied to the final sums.
// An input's 16 bits are split into two signed bytes, and each plane of bytes gets its own sums.
struct DottedInt8 {
    struct Input {
        int8_t planes[2][GROUP];  // low, high
        uint32_t excess;          // In a chunk's first group: what the weights' offset adds to the chunk's sums.
    };
    static constexpr int PER_INPUT = GROUP, STRIP = GROUP, STRIP_BYTES = GROUP * PANEL;
    static constexpr int TILE_ROWS = REGISTERS == 32 ? 6 : 3;  // A row's sums take four.
    static constexpr uint32_t OFFSET = UNSIGNED_WEIGHTS ? 128 : 0;

    static float encode(const float* row, int count, Input* out) {
        int16_t* shorts = scratch<int16_t>(count);
        float unit = round_to_shorts(row, count, shorts);
        for (int group = 0; group < count / GROUP; group++) {
            const int16_t* __restrict values = shorts + group * GROUP;
            int8_t *__restrict low = out[group].planes[0], *__restrict high = out[group].planes[1];
            int sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int i = 0; i < GROUP; i++) {
                low[i] = int8_t(values[i]);
                high[i] = int8_t(int16_t(values[i] + 128) >> 8);
                sum += values[i];
            }
            out[group].excess = 0;
            out[group - group % (CHUNK / GROUP)].excess += sum * OFFSET;
        }
        return unit;
    }

    template <int ROWS>
    static void multiply(const Tile& whole, const Input* first, Floats (*sums)[2]) {
        Tile tile = whole;
        Words partial[ROWS][2][2] = {};  // by row, plane and half
        for (const Input* x = first; x < first + tile.strips; x++) {
            _Pragma("GCC unroll 2") for (int step = 0; step < GROUP / 4; step++) {
                const char* at = tile.weights + 2 * step * sizeof(Words);
                Words low = load<Words>(at) ^ OFFSET * 0x01010101;
                Words high = load<Words>(at + sizeof(Words)) ^ OFFSET * 0x01010101;
                UNROLLED for (int row = 0; row < ROWS; row++) UNROLLED for (int plane = 0; plane < 2; plane++) {
                    const int8_t* inputs = x[row * tile.stride].planes[plane] + 4 * step;
                    Words* own = partial[row][plane];
                    own[0] = add_dot(own[0], low, inputs);
                    own[1] = add_dot(own[1], high, inputs);
                    keep_in_registers(own[0], own[1]);
                }
            }
            tile.advance<STRIP_BYTES>();
        }
        UNROLLED for (int row = 0; row < ROWS; row++) UNROLLED for (int half = 0; half < 2; half++) {
            Words exact = partial[row][0][half] + 256 * partial[row][1][half] - first[row * tile.stride].excess;
            sums[row][half] += __builtin_convertvector((Ints)exact, Floats);
        }
    }
};

// A strip is [4 pairs of steps, 2 halves, WIDTH columns, 4 inputs], with the earlier step in the low four bits.
// The columns' scales for the group follow.
//
// Inputs get 8 bits and a scale for each group, so a huge activation coarsens only its 31 neighbours.
struct Int4 {
    struct Input {
        int8_t bytes[GROUP];
        uint32_t start;  // of the sums, which cancels the weights' offset of 8
        float unit;
    };
    static constexpr int PER_INPUT = GROUP, STRIP = GROUP;
    static constexpr int CODE_BYTES = GROUP * PANEL / 2, STRIP_BYTES = CODE_BYTES + 2 * PANEL;
    static constexpr int TILE_ROWS = REGISTERS == 32 ? 6 : 4;

    static float encode(const float* row, int count, Input* out) {
        for (const float* end = row + count; row < end; row += GROUP, out++) {
            // As integers, magnitudes keep their order and NaN is the largest. It reaches the sums through `unit`.
            int32_t peak = 0, sum = 0;
            for (int i = 0; i < GROUP; i++) peak = std::max(peak, load<int32_t>(row + i) & INT32_MAX);
            float unit = std::max(load<float>(&peak), 1e-20f) / 127;
            int8_t* __restrict bytes = out->bytes;
            for (int i = 0; i < GROUP; i++) {
                float shifted = row[i] / unit + ROUNDER;
                sum += bytes[i] = int8_t(load<int32_t>(&shifted));
            }
            out->start = start_of_dot(-8 * sum);
            out->unit = unit;
        }
        return 1;
    }

    template <int ROWS>
    static void multiply(const Tile& whole, const Input* x, Floats (*sums)[2]) {
        Tile tile = whole;
        for (const Input* end = x + tile.strips; x < end; x++) {
            Words partial[ROWS][2];
            UNROLLED for (int row = 0; row < ROWS; row++)
                partial[row][0] = partial[row][1] = Words{} + x[row * tile.stride].start;
            UNROLLED for (int step = 0; step < GROUP / 4; step++) {
                const char* at = tile.weights + step / 2 * 2 * sizeof(Words);
                Words low = load<Words>(at) >> step % 2 * 4 & 0x0F0F0F0F;
                Words high = load<Words>(at + sizeof(Words)) >> step % 2 * 4 & 0x0F0F0F0F;
                UNROLLED for (int row = 0; row < ROWS; row++) {
                    const int8_t* inputs = x[row * tile.stride].bytes + 4 * step;
                    partial[row][0] = add_dot(partial[row][0], low, inputs);
                    partial[row][1] = add_dot(partial[row][1], high, inputs);
                    keep_in_registers(partial[row][0], partial[row][1]);
                }
            }
            UNROLLED for (int half = 0; half < 2; half++) {
                Floats scales = from_bfloat16_pairs(tile.weights + CODE_BYTES, half);
                UNROLLED for (int row = 0; row < ROWS; row++)
                    sums[row][half] += __builtin_convertvector(finish_dot(partial[row][half]), Floats) *
                                       (scales * x[row * tile.stride].unit);
            }
            tile.advance<STRIP_BYTES>();
        }
    }
};
