"""Benchmarks and synthetic checkpoints."""
