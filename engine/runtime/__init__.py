"""What a model needs of its device: placement, memory, caches, graphs and warm-up."""
