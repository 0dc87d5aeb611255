"""The load generator behind `voxtick bench load`. It knows a server only by its websockets."""
