// Runs linear.cpp's layers for test_instruction_sets.py, which cannot load another processor's code itself.
#include <cstdio>
#include <cstdlib>

// One thread does all the work, so that no OpenMP library is needed.
extern "C" int omp_get_thread_num() noexcept { return 0; }
extern "C" int omp_get_num_threads() noexcept { return 1; }

#include "../../../engine/kernels/cpu/linear.cpp"

// A size in bytes, then the bytes. An empty one is null.
template <class Value>
static Value* receive() {
    int64_t size;
    if (!std::fread(&size, sizeof size, 1, stdin)) std::exit(0);
    void* bytes = size ? std::malloc(size) : nullptr;
    if (size && !std::fread(bytes, size, 1, stdin)) std::exit(1);
    return static_cast<Value*>(bytes);
}

int main() {
    int32_t layout[] = {vector_width(), int8_step()};
    std::fwrite(layout, sizeof layout, 1, stdout);
    while (std::fflush(stdout) == 0) {
        int32_t* sizes = receive<int32_t>();  // the last five fields of `Matrix`, and the rows
        Matrix matrix = {receive<char>(),  receive<float>(),  receive<float>(), receive<float>(),
                         receive<float>(), *receive<float>(), sizes[0],         sizes[1],
                         sizes[2],         sizes[3],          sizes[4]};
        std::vector<float> out(sizes[5] * matrix.groups * matrix.outputs);
        linear(&matrix, receive<float>(), sizes[5], 1, matrix.groups * matrix.inputs, 0, out.data(), false);
        std::fwrite(out.data(), sizeof(float), out.size(), stdout);
    }
}
