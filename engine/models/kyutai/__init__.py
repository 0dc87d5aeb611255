"""Kyutai's delayed-streams TTS model."""
