"""The web server that carries the dialects: listening, keys, request bodies and errors."""
