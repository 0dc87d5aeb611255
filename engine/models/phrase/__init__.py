"""What is shared by the models that speak a whole phrase at a time, on a CPU."""
