"""The kernels in Triton. Each is a torch operator, so that a trace of the tick sees its launch."""
