"""The subcommands of `voxtick`."""
