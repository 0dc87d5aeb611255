"""Works out ticks and streams for a card from a trace of the GPU's path, without running it."""
