"""Reads and writes the files that users name on the command line."""
