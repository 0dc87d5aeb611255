"""The `voxtick` command."""
