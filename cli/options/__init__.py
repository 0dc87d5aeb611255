"""Turns options, variables and config files into settings."""
