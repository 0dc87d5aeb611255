"""Kokoro, a phrase model of 82M parameters whose voices share one network."""
