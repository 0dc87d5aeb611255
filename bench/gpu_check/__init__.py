"""`make gpu-check`: all that a first run on a GPU should measure, within a fixed time."""
