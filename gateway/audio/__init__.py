"""Turns a model's frames into the rate, speed and encoding that a client asked for."""
