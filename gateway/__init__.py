"""Sockets, HTTP, text and audio formats. Never imports torch."""
