"""Runs any model's slots: the scheduler, the worker process and the `step` service."""
