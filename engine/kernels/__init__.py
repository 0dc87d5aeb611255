"""The operations that dominate a tick, as functions of tensors alone."""
