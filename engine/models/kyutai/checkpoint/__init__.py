"""Finds and loads the files of one of Kyutai's checkpoints."""
