"""Piper voices behind the slot interface, for real speech on a CPU."""
