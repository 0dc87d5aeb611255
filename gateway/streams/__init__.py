"""The stream core, which does no I/O."""
