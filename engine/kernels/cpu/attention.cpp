// The three attentions. Their PyTorch twins, one folder up, describe the arguments.
#include "vector.h"

// One head's attention to `count` steps. `key_of(step)` is a key, and its value lies `to_value` further on.
template <class KeyOf>
INLINE void attend(const float* query, KeyOf key_of, int64_t count, int64_t size, int64_t to_value,
                   float* out) {
    float *weights = scratch<float>(count + WIDTH), scale = 1 / std::sqrt(float(size));
    for (int64_t step = 0; step < count; step++) weights[step] = scale * dot(query, key_of(step), size);
    softmax(weights, count);
    constexpr int VECTORS = 4;
    int64_t at = 0;
    for (; at + VECTORS * WIDTH <= size; at += VECTORS * WIDTH) {
        Floats sums[VECTORS] = {};
        for (int64_t step = 0; step < count; step++)
            UNROLLED for (int i = 0; i < VECTORS; i++) sums[i] +=
                weights[step] * load(key_of(step) + to_value + at + i * WIDTH);
        std::memcpy(out + at, sums, sizeof sums);
    }
    std::fill(out + at, out + size, 0.f);
    for (int64_t step = 0; step < count && at < size; step++)
        for (int64_t i = at; i < size; i++) out[i] += weights[step] * key_of(step)[to_value + i];
}

extern "C" void depth_attention(const float* qkv, float* cache, float* out, int64_t rows, int64_t steps,
                                int64_t step, int64_t heads, int64_t size) {
    int64_t dim = heads * size;
#pragma omp parallel for if (rows * dim * step >= 1 << 13)
    for (int64_t row = 0; row < rows; row++) {
        float* own = cache + row * steps * 2 * dim;
        std::copy_n(qkv + (3 * row + 1) * dim, 2 * dim, own + step * 2 * dim);
        for (int64_t at = 0; at < dim; at += size) {
            auto key_of = [&](int64_t past) { return own + past * 2 * dim + at; };
            attend(qkv + 3 * row * dim + at, key_of, step + 1, size, dim, out + row * dim + at);
        }
    }
}

INLINE void rotate(float* pairs, const float* turns, int64_t size) {
    for (int64_t i = 0; i < size; i += 2) {
        float real = pairs[i], imaginary = pairs[i + 1];
        pairs[i] = real * turns[i] - imaginary * turns[i + 1];
        pairs[i + 1] = real * turns[i + 1] + imaginary * turns[i];
    }
}

extern "C" void ring_attention(float* qkv, float* pool, const int64_t* table, const int64_t* positions,
                               const float* turns, float* out, int64_t rows, int64_t steps, int64_t heads,
                               int64_t size, int64_t context, int64_t ring_pages, int64_t page_steps) {
    int64_t dim = heads * size;
    auto cell_of = [&](int64_t row, int64_t position) {
        uint32_t cell = uint32_t(position) % uint32_t(context);
        int64_t page = table[row * ring_pages + cell / uint32_t(page_steps)];
        return pool + (page * page_steps + cell % uint32_t(page_steps)) * 2 * dim;
    };
#pragma omp parallel
    {
        // All rows are stored before any attends, since those of a run read one another's keys.
#pragma omp for collapse(2)
        for (int64_t index = 0; index < rows * steps; index++)
            for (int64_t head = 0; head < heads; head++) {
                float *query = qkv + index * 3 * dim + head * size,
                      *key = cell_of(index / steps, positions[index]) + head * size;
                rotate(query, turns + index * size, size);
                rotate(query + dim, turns + index * size, size);
                std::copy_n(query + dim, size, key);
                std::copy_n(query + 2 * dim, size, key + dim);
            }
#pragma omp for collapse(2) schedule(dynamic)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t head = 0; head < heads; head++) {
                int64_t start = positions[row * steps], oldest = std::max<int64_t>(0, start + steps - context);
                int64_t known = start - oldest;
                float** keys = scratch<float*>(known + steps);
                for (int64_t i = 0; i < known + steps; i++) keys[i] = cell_of(row, oldest + i) + head * size;
                auto key_of = [&](int64_t past) { return keys[past]; };
                for (int64_t step = 0; step < steps; step++) {
                    int64_t at = (row * steps + step) * dim;
                    attend(qkv + 3 * at + head * size, key_of, known + step + 1, size, dim, out + at + head * size);
                }
            }
    }
}

// Heads and frames are taken in blocks, so that each load serves several products.
constexpr int HEADS = 4, FRAMES = 3, SPAN = 3;

struct Heads {
    const float* queries[HEADS];
    float *weights[HEADS], *pooled[HEADS];
};

static void score(const Heads& heads, const float* voice, int64_t length, int64_t width, float* scores) {
    for (int64_t first = 0; first < length; first += FRAMES) {
        const float* frames[FRAMES];
        for (int frame = 0; frame < FRAMES; frame++)
            frames[frame] = voice + std::min(first + frame, length - 1) * width;
        Floats sums[FRAMES][HEADS] = {};
        for (int64_t i = 0; i < width; i += WIDTH) UNROLLED for (int head = 0; head < HEADS; head++) {
                Floats query = load(heads.queries[head] + i);
                UNROLLED for (int frame = 0; frame < FRAMES; frame++) sums[frame][head] +=
                    query * load(frames[frame] + i);
            }
        UNROLLED for (int frame = 0; frame < FRAMES; frame++)
            UNROLLED for (int head = 0; head < HEADS; head++) scores[(first + frame) * HEADS + head] =
                total(sums[frame][head]);
    }
}

template <int VECTORS>
INLINE void pool(const Heads& heads, const float* voice, int64_t length, int64_t width, const float* weights,
                 int64_t at) {
    Floats sums[HEADS][VECTORS];
    UNROLLED for (int head = 0; head < HEADS; head++) UNROLLED for (int i = 0; i < VECTORS; i++)
        sums[head][i] = load(heads.pooled[head] + at + i * WIDTH);
    for (int64_t frame = 0; frame < length; frame++)
        UNROLLED for (int head = 0; head < HEADS; head++) UNROLLED for (int i = 0; i < VECTORS; i++)
            sums[head][i] += weights[frame * HEADS + head] * load(voice + frame * width + at + i * WIDTH);
    UNROLLED for (int head = 0; head < HEADS; head++) UNROLLED for (int i = 0; i < VECTORS; i++)
        store(heads.pooled[head] + at + i * WIDTH, sums[head][i]);
}

// `width` is a multiple of WIDTH. Row 0 of the bank is no voice.
extern "C" void voice_term(const float* products, const float* bank, const int64_t* voices, float* out,
                           int64_t rows, int64_t head_count, int64_t length, int64_t width, int64_t positions,
                           int64_t entries) {
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int64_t row = 0; row < rows; row++)
        for (int64_t first = 0; first < head_count; first += HEADS) {
            int64_t room = entries + WIDTH;
            float *memory = scratch<float>(HEADS * (room + length + FRAMES)),
                  *by_frame = memory + HEADS * room;
            Heads heads;
            for (int head = 0; head < HEADS; head++) {
                heads.queries[head] =
                    products + (row * head_count + std::min(first + head, head_count - 1)) * entries;
                heads.pooled[head] = memory + head * room;
                heads.weights[head] = heads.pooled[head] + width;
                std::fill_n(heads.pooled[head], width, 0.f);
                std::copy_n(heads.queries[head] + width, positions, heads.weights[head]);
            }
            // A voice that fills both places is read once.
            const int64_t* own = voices + 2 * row;
            bool alone = own[0] == own[1];
            for (int place = 0; place < 2 && own[place]; place++) {
                if (!(alone && place))
                    score(heads, bank + own[place] * length * width, length, width, by_frame);
                for (int head = 0; head < HEADS; head++)
                    for (int64_t frame = 0; frame < length; frame++)
                        heads.weights[head][place * length + frame] += by_frame[frame * HEADS + head];
            }
            for (float* weights : heads.weights) {
                softmax(weights, positions);
                std::fill(weights + positions, weights + entries - width, 0.f);
            }
            for (int place = 0; place < 2 - alone && own[place]; place++) {
                for (int head = 0; head < HEADS; head++)
                    for (int64_t frame = 0; frame < length; frame++) {
                        const float* weight = heads.weights[head] + place * length + frame;
                        by_frame[frame * HEADS + head] = *weight + (alone ? weight[length] : 0);
                    }
                const float* voice = bank + own[place] * length * width;
                int64_t at = 0;
                for (; at + SPAN * WIDTH <= width; at += SPAN * WIDTH)
                    pool<SPAN>(heads, voice, length, width, by_frame, at);
                for (; at < width; at += WIDTH) pool<1>(heads, voice, length, width, by_frame, at);
            }
            for (int64_t head = first; head < std::min(first + HEADS, head_count); head++)
                std::copy_n(heads.pooled[head - first], entries, out + (row * head_count + head) * entries);
        }
}
