"""The families of models, each behind the slot interface."""
