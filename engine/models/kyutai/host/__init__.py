"""The host's half of a tick: what it knows of each slot's words."""
