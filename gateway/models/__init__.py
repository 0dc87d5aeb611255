"""The loaded models: their workers, who gets a slot, and the routing of each tick's results."""
