"""Measures what one caller can do to another, with the most harmful input that is known."""
