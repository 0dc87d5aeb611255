// The dot product of four bytes in each lane with four signed bytes, in the best way that the machine has.
//
// Without an instruction for it, the sums are pairs of 16 bits. Those hold 32 products of int4, but not of int8.
#pragma once

#include "tile.h"

#if defined(__AVX512BW__) && defined(__AVX512VNNI__)

constexpr bool HAS_DOT = true, UNSIGNED_WEIGHTS = true;
INLINE Words add_dot(Words sums, Words weights, const int8_t* x) {
    return (Words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, _mm512_set1_epi32(load<int32_t>(x)));
}

#elif !defined(__AVX512BW__) && (defined(__AVXVNNI__) || defined(__AVX512VNNI__) && defined(__AVX512VL__))

// The compiler picks whichever of the instruction's two encodings the machine has.
constexpr bool HAS_DOT = true, UNSIGNED_WEIGHTS = true;
INLINE Words add_dot(Words sums, Words weights, const int8_t* x) {
    return (Words)_mm256_dpbusd_epi32((__m256i)sums, (__m256i)weights, _mm256_set1_epi32(load<int32_t>(x)));
}

#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>

constexpr bool HAS_DOT = true, UNSIGNED_WEIGHTS = false;
INLINE Words add_dot(Words sums, Words weights, const int8_t* x) {
    return (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)vdupq_n_s32(load<int32_t>(x)));
}

#else

constexpr bool HAS_DOT = false, UNSIGNED_WEIGHTS = true;
INLINE Words add_dot(Words sums, Words weights, const int8_t* x) {
    Words inputs = Words{} + load<uint32_t>(x);
#if defined(__AVX512BW__)
    Shorts pairs = (Shorts)_mm512_maddubs_epi16((__m512i)weights, (__m512i)inputs);
#elif defined(__AVX2__)
    Shorts pairs = (Shorts)_mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs);
#else
    Shorts pairs = ((Shorts)weights & 255) * ((Shorts)(inputs << 8) >> 8) +
                   ((Shorts)weights >> 8) * ((Shorts)inputs >> 8);
#endif
    return (Words)((Shorts)sums + pairs);
}

#endif

// A lane that makes the sum begin at `value`, which must fit in 16 bits.
INLINE uint32_t start_of_dot(int32_t value) { return HAS_DOT ? value : uint16_t(value); }

// What `add_dot` has summed in each lane.
INLINE Ints finish_dot(Words sums) {
    if (HAS_DOT) return (Ints)sums;
#if defined(__AVX512BW__)
    return (Ints)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
    return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#else
    return ((Ints)(sums << 16) >> 16) + ((Ints)sums >> 16);
#endif
}
