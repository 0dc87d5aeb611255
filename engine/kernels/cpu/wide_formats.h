// Formats whose weights are multiplied at the width of their inputs: floats, and int8 without a dot product.
#pragma once

#include "tile.h"

template <class Format, class Value, int INPUTS, int WEIGHT_BYTES>
struct Wide {
    using Input = Value;
    static constexpr int PER_INPUT = 1, STRIP = INPUTS, STRIP_BYTES = STRIP * PANEL * WEIGHT_BYTES;
    static constexpr int TILE_ROWS = 6;  // Their sums take 12 of AVX2's 16 registers.

    template <int ROWS>
    static void multiply(const Tile& whole, const Input* x, Floats (*sums)[2]) {
        Tile tile = whole;
        for (auto* end = x + tile.strips * STRIP; x < end;) {
            typename Format::Sums partial[ROWS][2] = {};
            for (auto* pause = std::min(x + Format::RUN, end); x < pause; x += STRIP) {
                UNROLLED for (int i = 0; i < STRIP; i += Format::STEP) {
                    const char* at = tile.weights + i * PANEL * WEIGHT_BYTES;
                    auto low = Format::weights(at, 0), high = Format::weights(at, 1);
                    UNROLLED for (int row = 0; row < ROWS; row++) {
                        partial[row][0] += Format::times(low, x + row * tile.stride + i);
                        partial[row][1] += Format::times(high, x + row * tile.stride + i);
                        keep_in_registers(partial[row][0], partial[row][1]);
                    }
                }
                tile.advance<STRIP_BYTES>();
            }
            UNROLLED for (int row = 0; row < ROWS; row++) UNROLLED for (int half = 0; half < 2; half++)
                sums[row][half] += __builtin_convertvector(partial[row][half], Floats);
        }
    }
};

template <int WEIGHT_BYTES>
struct Float : Wide<Float<WEIGHT_BYTES>, float, 4, WEIGHT_BYTES> {
    using Sums = Floats;
    static constexpr int STEP = 1;
    static constexpr int RUN = 32;  // inputs in one partial sum, whose rounding error grows with its length

    INLINE Floats weights(const char* at, int half) {
        return WEIGHT_BYTES == 4 ? load(at + half * sizeof(Floats)) : from_bfloat16_pairs(at, half);
    }
    INLINE Floats times(Floats weights, const float* x) { return weights * *x; }
};

using Float32 = Float<4>;
using Bfloat16 = Float<2>;

// Each lane holds a column's weights for two inputs. AVX2's product of bytes would saturate on int8.
struct WidenedInt8 : Wide<WidenedInt8, int16_t, 4, 1> {
    using Sums = Ints;
    static constexpr int STEP = 2, RUN = CHUNK;
    typedef int8_t Bytes __attribute__((vector_size(2 * WIDTH)));

    static float encode(const float* row, int count, int16_t* out) { return round_to_shorts(row, count, out); }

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
