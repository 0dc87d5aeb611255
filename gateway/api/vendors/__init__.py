"""What the dialects of the hosted speech services have in common."""
