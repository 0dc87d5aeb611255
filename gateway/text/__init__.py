"""The text front end: raw deltas in, the client's pieces and what the model says for each out."""
