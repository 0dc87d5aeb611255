"""The device's half of a tick: the network and its buffers."""
