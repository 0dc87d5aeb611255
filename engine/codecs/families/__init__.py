"""Each kind of codec, built from the layers in `nn`."""
