"""The kernels in C++, for float32 activations on a CPU."""
