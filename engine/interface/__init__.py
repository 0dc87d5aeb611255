"""What a model can do, and the messages that cross to its worker. It needs no torch."""
