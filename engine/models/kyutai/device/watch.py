"""Keeps the logits and tokens of a tick's first rows, where they can be read even if a graph made them."""

import torch
from torch import Tensor

from ....interface.text_tokens import NOTHING

WATCHED_ROWS = 3


class Watch:
    def __init__(
        self, text_tokens: int, audio_tokens: int, codebooks: int, lanes: int, device: torch.device
    ) -> None:
        self._text = torch.zeros(WATCHED_ROWS, 1, text_tokens, device=device)
        self._audio = torch.zeros(codebooks, WATCHED_ROWS, lanes, audio_tokens, device=device)
        self._tokens = torch.zeros(WATCHED_ROWS, 1 + codebooks, dtype=torch.long, device=device)

    def see_text(self, logits: Tensor, tokens: Tensor) -> None:
        self._text[: len(tokens)] = logits[:WATCHED_ROWS]
        self._tokens[: len(tokens), 0] = tokens[:WATCHED_ROWS]

    def see_audio(self, logits: Tensor, tokens: Tensor) -> None:
        self._audio[: len(logits), : len(tokens)] = logits[:, :WATCHED_ROWS]
        self._tokens[: len(tokens), 1 : 1 + len(logits)] = tokens[:WATCHED_ROWS]

    @torch.inference_mode()
    def clear(self) -> None:
        self._tokens.fill_(NOTHING)

    def read(self, rows: int) -> list[tuple[Tensor, Tensor]]:
        """The logits and tokens of each choice since `clear`, in order."""
        logits = [self._text.to("cpu", copy=True), *self._audio.to("cpu", copy=True)]
        choices = zip(logits, self._tokens.to("cpu", copy=True).T, strict=True)
        return [(each[:rows], tokens[:rows]) for each, tokens in choices if tokens[0] != NOTHING]
