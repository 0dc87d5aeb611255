// Vectors as wide as the machine's, in the extension that GCC and Clang share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#if defined(__AVX512BW__)
constexpr int WIDTH = 16;
#elif defined(__AVX2__)
constexpr int WIDTH = 8;
#else
constexpr int WIDTH = 4;
#endif

typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Ints __attribute__((vector_size(4 * WIDTH)));

constexpr float ROUNDER = 12582912.f;  // 1.5 * 2^23: adding it leaves an integer in the low bits

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

template <class Vector = Floats>
INLINE Vector load(const void* source) {
    Vector vector;
    std::memcpy(&vector, source, sizeof vector);
    return vector;
}

template <class Vector>
INLINE void store(void* target, Vector vector) {
    std::memcpy(target, &vector, sizeof vector);
}

INLINE float total(Floats vector) {
    typedef float Four __attribute__((vector_size(16)));
    Four parts[WIDTH / 4];
    store(parts, vector);
    UNROLLED for (int part = 1; part < WIDTH / 4; part++) parts[0] += parts[part];
    return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

// e^x = 2^n * e^r, with a Taylor series for |r| <= ln(2) / 2. NaN stays NaN.
INLINE Floats exp(Floats x) {
    x = x < -87.f ? -87.f : x;
    x = x > 88.f ? 88.f : x;
    Floats shifted = x * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
    Floats r = x - n * 0.693145752f - n * 1.42860677e-6f;  // ln(2) in two parts
    Floats series = r * (1.f / 5040) + 1.f / 720;
    for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = series * r + term;
    return series * (Floats)((((Ints)shifted & 255) + 127 & 255) << 23);
}

INLINE float dot(const float* a, const float* b, int64_t count) {
    Floats sums[2] = {};
    int64_t i = 0;
    for (; i + 2 * WIDTH <= count; i += 2 * WIDTH)
        for (int half : {0, 1}) sums[half] += load(a + i + half * WIDTH) * load(b + i + half * WIDTH);
    float sum = total(sums[0] + sums[1]);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

INLINE float largest(const float* values, int64_t count) {
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (int64_t i = 0; i < count; i++) most = values[i] > most ? values[i] : most;
    return most;
}

// There must be room for WIDTH more values.
INLINE void softmax(float* scores, int64_t count) {
    float most = largest(scores, count);
    std::fill_n(scores + count, WIDTH, -INFINITY);
    Floats sums = {};
    for (int64_t i = 0; i < count; i += WIDTH) {
        Floats odds = exp(load(scores + i) - most);
        store(scores + i, odds);
        sums += odds;
    }
    float scale = 1 / total(sums);
    for (int64_t i = 0; i < count; i++) scores[i] *= scale;
}

// Memory of the calling thread, valid until its next call with the same type.
template <class Value>
static Value* scratch(size_t count) {
    thread_local std::vector<Value> memory;
    if (memory.size() < count) memory.resize(count);
    return memory.data();
}
