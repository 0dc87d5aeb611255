"""The rules that hold in every language. Each takes its words from a `Language`."""
