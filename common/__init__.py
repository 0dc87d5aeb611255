"""Plumbing that every other folder uses. It imports nothing else of voxtick's."""
