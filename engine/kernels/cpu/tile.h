// What the formats of a linear layer's weights have in common.
//
// A format has:
//   Input, PER_INPUT  the type that holds PER_INPUT of a row's inputs, ready to multiply
//   STRIP             inputs per turn of its inner loop, to which their count is padded
//   STRIP_BYTES       a panel's weights for one strip
//   TILE_ROWS         the most rows whose sums fit in registers
//   encode            turns a row of floats into `Input`s, and returns the scale that undoes it
//   multiply<ROWS>    adds one tile's products to the rows' sums
#pragma once

#include "vector.h"
#if defined(__AVX2__)
#include <immintrin.h>
#endif

constexpr int PANEL = 2 * WIDTH;  // columns
constexpr int CHUNK = 256;        // inputs: their weights stay in L1, and int8's sums within 31 bits

#if defined(__AVX512BW__) || defined(__aarch64__)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif

typedef int16_t Shorts __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t Words __attribute__((vector_size(4 * WIDTH)));

// A few rows times a chunk of one panel.
struct Tile {
    const char *weights, *upcoming;
    int64_t strips, stride, upcoming_step;  // `stride` is between rows, in `Input`s

    // The fetching is spread over all tiles of a chunk, so that memory is busy while they compute.
    template <int STRIP_BYTES>
    inline __attribute__((always_inline)) void advance() {
        UNROLLED for (int line = 0; line < STRIP_BYTES; line += 64) __builtin_prefetch(upcoming + line);
        weights += STRIP_BYTES;
        upcoming += upcoming_step;
    }
};

// Otherwise the compiler reorders a strip's integer sums, and runs out of registers.
template <class Sums>
INLINE void keep_in_registers(Sums& low, Sums& high) {
#if defined(__AVX2__)
    asm("" : "+v"(low), "+v"(high));
#elif defined(__aarch64__)
    asm("" : "+w"(low), "+w"(high));
#endif
}

// Each word holds a bfloat16 for both halves of a panel.
INLINE Floats from_bfloat16_pairs(const char* at, int half) {
    Words pairs = load<Words>(at);
    return (Floats)(half ? pairs & 0xFFFF0000 : pairs << 16);
}

// Inputs get 16 bits, since a transformer's few huge activations would leave the rest nothing of 8.
// Returns the size of one unit, or NaN for a row that is not finite, which integers would hide.
static float round_to_shorts(const float* __restrict row, int count, int16_t* __restrict out) {
    constexpr float LARGEST = 127 * 256 + 127;  // that two signed bytes can make
    Floats peaks = {}, sums = {};
    for (int i = 0; i < count; i += WIDTH) {
        Floats sizes = (Floats)(load<Words>(row + i) & 0x7FFFFFFF);
        peaks = sizes > peaks ? sizes : peaks;
        sums += sizes;
    }
    if (!std::isfinite(total(sums))) {
        std::fill_n(out, count, 0);
        return NAN;
    }
    float peak = 1e-30f;
    for (int lane = 0; lane < WIDTH; lane++) peak = std::max(peak, peaks[lane]);
    float scale = LARGEST / peak;
    for (int i = 0; i < count; i++) out[i] = int(row[i] * scale + 32768.5f) - 32768;
    return peak / LARGEST;
}
