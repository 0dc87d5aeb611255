"""Finding and reading voices."""
