"""The operations that dominate a tick. Each is here in PyTorch, with twins in `cuda` and `cpu`."""
