// Guidance, penalty, top-k, top-p and the draw. Its PyTorch twin, one folder up, describes the arguments.
#include "vector.h"

struct Settings {
    float temperature, top_k, top_p, penalty, guidance;
};

INLINE uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x7FEB352Du;
    return (x ^ x >> 15) * 0x846CA68Bu;
}

// An integer that sorts as the float does.
INLINE int32_t rank_of(float value) {
    int32_t bits = load<int32_t>(&value);
    return bits < 0 ? -(bits & INT32_MAX) : bits;
}

// The highest cut at which the tokens from there up weigh `enough`, found bit by bit instead of by sorting.
template <class WeightOf>
INLINE int32_t cut_for(const int32_t* ranks, int64_t count, WeightOf weight_of, float enough) {
    int64_t cut = INT32_MIN;
    for (int64_t bit = int64_t(1) << 31; bit; bit >>= 1) {
        int32_t trial = cut + bit;
        decltype(weight_of(0)) weight = 0;
#pragma omp simd reduction(+ : weight)
        for (int64_t i = 0; i < count; i++) {
            auto own = weight_of(i);
            weight += ranks[i] >= trial ? own : 0;
        }
        if (weight >= enough) cut = trial;
        if (weight == enough) break;
    }
    return cut;
}

extern "C" void sample(const float* all_logits, const Settings* all_settings, const int32_t* keys,
                       const int64_t* recent, int64_t* out, int64_t rows, int64_t lanes, int64_t count,
                       int64_t stream, int64_t window) {
#pragma omp parallel for if (rows > 1)
    for (int64_t row = 0; row < rows; row++) {
        Settings settings = all_settings[row];
        const float* given = all_logits + row * lanes * count;
        float *logits = scratch<float>(2 * count), *spare = logits + count;
        int32_t *ranks = scratch<int32_t>(2 * count), *tokens = ranks + count;
        std::copy_n(given, count, logits);
        if (lanes == 2)
            for (int64_t i = 0; i < count; i++)
                logits[i] += (given[i] - given[count + i]) * (settings.guidance - 1);
        if (settings.penalty != 1) {
            std::copy_n(logits, count, spare);
            for (const int64_t* token = recent + row * window; token < recent + (row + 1) * window; token++)
                if (*token >= 0)
                    logits[*token] = spare[*token] > 0 ? spare[*token] / settings.penalty
                                                       : spare[*token] * settings.penalty;
        }

        for (int64_t i = 0; i < count; i++) ranks[i] = rank_of(logits[i]);
        int32_t cut = cut_for(ranks, count, [](int64_t) { return 1; }, settings.top_k);
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            tokens[kept] = i;
            kept += ranks[i] >= cut;
        }
        for (int64_t i = 0; i < kept; i++) {
            ranks[i] = ranks[tokens[i]];
            logits[i] = logits[tokens[i]];
        }
        if (settings.top_p < 1) {
            float best = largest(logits, kept), sum = 0;
            for (int64_t i = 0; i < kept; i++)
                sum += spare[i] = std::exp((logits[i] - best) / std::max(settings.temperature, 1e-6f));
            cut = cut_for(ranks, kept, [&](int64_t i) { return spare[i]; }, settings.top_p * sum);
        }

        uint32_t key = scramble(uint32_t(keys[row]) + stream);
        float best = -INFINITY;
        out[row] = 0;  // if no logit is a number
        for (int64_t i = 0; i < kept; i++) {
            float uniform =
                (int32_t(scramble(key ^ scramble(tokens[i]))) >> 9) * 0x1p-23f + (0.5f + 0x1p-24f);
            // The noise is below -log(1 - uniform), which its exponent bounds. That rules most tokens out.
            float rest = 1 - uniform, most_noise = (127 - (load<int32_t>(&rest) >> 23)) * 0.7f;
            if (ranks[i] < cut || logits[i] + settings.temperature * most_noise < best) continue;
            float score = logits[i] - settings.temperature * std::log(-std::log(uniform));
            if (score > best) {
                best = score;
                out[row] = tokens[i];
            }
        }
    }
}
