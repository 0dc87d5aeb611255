"""The special tokens of a text stream, which the host's script and the feeder's kernels must agree on."""

NOTHING, NEW_WORD, BOS, PAD = -1, 0, 1, 3
