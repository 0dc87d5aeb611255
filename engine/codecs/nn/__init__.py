"""The layers that codecs are made of."""
