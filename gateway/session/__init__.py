"""Brings a stream's events to one client, whatever its dialect."""
