"""Finds and reads the files of a codec's weights."""
