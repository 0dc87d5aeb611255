"""The device's half of a tick: three stages that hand over through slot-indexed buffers."""

from collections.abc import Hashable

import torch
from torch import Tensor

from ...voices.embedding import Embedding
from ...voices.errors import RequestError
from ...voices.recording import Prefix
from ..codecs.mimi import MimiDecoder
from ..config import Config
from ..layers import Placement
from ..paged_cache import AttentionShape, PagedCache
from ..slots import FRAME_SAMPLES, Sampling, Voices
from .backbone import Backbone
from .checkpoint import Checkpoint
from .depth import DepthModel
from .feeder import NEW_WORD, NOTHING, PAD
from .guidance import Guidance
from .prefixes import Prefixes
from .sampler import PENALTY_WINDOW, Sampler
from .voice_bank import VoiceBank

TEXT_STREAMS = 2  # A step's tokens are the two text streams, then the codebooks.
PCM_LIMIT = 0.99


class Network:
    def __init__(
        self,
        checkpoint: Checkpoint,
        config: Config,
        channels: int,
        codebooks: int,
        slots: int,
        place: Placement,
    ) -> None:
        """`channels` is an embedding's, or 0 for a model that takes prefixes."""
        lm, device = checkpoint.lm, place.device
        self._default_guidance = config.cfg_coef
        self._guidance = Guidance(lm, config.cfg_coef)
        self._lanes = lanes = self._guidance.lanes
        self._backbone = Backbone(place, lm, self._guidance.table)
        self._depth = DepthModel(place, lm, codebooks)
        self.codec = MimiDecoder(checkpoint.mimi, codebooks, slots, device)
        self.cache = PagedCache(slots, lanes, AttentionShape.of(lm.transformer), place.dtype, device)
        self.voices = VoiceBank(place, channels, slots, lanes) if channels else None
        self._prefixes = None if channels else Prefixes(slots, codebooks, device)
        self.sampler = Sampler(config, slots, lm.card, device)

        delays = [lm.delays[0], *lm.delays]
        self._delays = torch.tensor(delays, device=device)
        self._initial = torch.tensor([lm.text_card, NOTHING] + [lm.card] * lm.n_q, device=device)
        self._first_audio_step = self._delays[TEXT_STREAMS:][:codebooks] + checkpoint.audio_delay
        self._frame_ages = (max(delays) - self._delays)[: TEXT_STREAMS + codebooks]
        self._text_base: int = lm.text_card + 1

        # State by slot. The history is newest first, and serves as delay line and as penalty window.
        remembered = 1 + max(PENALTY_WINDOW, *delays)
        self._history = torch.full((slots + 1, remembered, len(delays)), NOTHING, device=device)
        self._steps = torch.zeros(slots + 1, dtype=torch.long, device=device)
        self._conditions = torch.zeros(slots + 1, lanes, 1, dtype=torch.long, device=device)
        self._hidden = torch.zeros(slots + 1, lanes, lm.dim, dtype=place.dtype, device=device)

        # Inputs and outputs by row.
        self.text_moves = torch.full((slots, 2, TEXT_STREAMS), NOTHING, device=device)  # wait, advance
        self.text_moves[:, :, 0] = PAD
        self.wants_word = torch.zeros(slots, dtype=torch.bool, device=device)
        self.codes = torch.zeros(slots, 1 + codebooks, dtype=torch.long, device=device)
        self.pcm = torch.zeros(slots, FRAME_SAMPLES, device=device)

    def fix_shapes(self, fixed: bool) -> None:
        """Eager code skips the work that no stream needs. A graph cannot."""
        for part in filter(None, (self.sampler, self.voices)):
            part.fixed_shapes = fixed

    def assign(self, slot: int, voices: Voices, sampling: Sampling) -> Hashable:
        """Returns what the state after the slot's prefix depends on."""
        strength = self._default_guidance if sampling.cfg is None else sampling.cfg
        conditions = self._guidance.conditions(strength)
        if self.voices:
            self.voices.assign(slot, [voice for voice in voices if isinstance(voice, Embedding)])
        digests = {voice.digest for voice in voices if isinstance(voice, Prefix)}
        if len(digests) > 1:
            raise RequestError("this model speaks in one voice at a time")
        if self._prefixes and isinstance(voices[0], Prefix):
            self._prefixes.assign(slot, voices[0].codes)
        self._conditions[slot, :, 0].copy_(torch.tensor(conditions))
        self._history[slot].fill_(NOTHING)
        self._steps[slot].zero_()
        self.sampler.assign(slot, sampling, strength)
        return (*digests, *conditions)

    def release(self, slot: int) -> None:
        self.cache.release(slot)
        self.codec.reset(slot)
        self.sampler.release(slot)
        if self.voices:
            self.voices.release(slot)

    def save(self, slot: int) -> list[Tensor]:
        return [
            self._steps[slot].clone(),
            self._history[slot].clone(),
            self.cache.save(slot),
            *self.codec.save(slot),
        ]

    def restore(self, slot: int, saved: list[Tensor]) -> None:
        self._steps[slot], self._history[slot], pages, *codec = saved
        self.cache.restore(slot, pages)
        self.codec.restore(slot, codec)

    def text_stage(self, rows: Tensor, pages: int) -> None:
        """Run the backbone, and start each row's step with the text move that the model asks for."""
        count = len(rows)
        steps, history = self._steps[rows], self._history[rows]
        audio = slice(TEXT_STREAMS, TEXT_STREAMS + len(self._first_audio_step))
        starting = steps[:, None] <= self._delays
        tokens = torch.where(starting, self._initial, history[:, 0])[:, None].repeat(1, self._lanes, 1)
        if self._lanes == 2:  # The unconditioned lane gets no text.
            tokens[:, 1, :TEXT_STREAMS].masked_fill_(~starting[:, :TEXT_STREAMS], NOTHING)
            if self._prefixes:  # Nor does it hear the prefix.
                was_forced = steps[:, None] <= self._first_audio_step + self._prefixes.lengths[rows]
                tokens[:, 1, audio].masked_fill_(was_forced & ~starting[:, audio], NOTHING)
        tokens = torch.cat([tokens, self._conditions[rows]], 2).flatten(0, 1)

        window = self.cache.window(rows, steps[:, None], pages)
        hidden = self._backbone(tokens, self.cache.pool, window, self.voices and self.voices.select(rows))
        hidden = hidden.view(count, self._lanes, -1)
        logits = self._backbone.text_head(hidden[:, 0].contiguous())
        wants_word = self.sampler.choose_text(rows, steps, logits) == NEW_WORD

        history = history.roll(1, 1)
        moves = self.text_moves[:count]
        history[:, 0, :TEXT_STREAMS] = torch.where(wants_word[:, None], moves[:, 1], moves[:, 0])
        history[:, 0, TEXT_STREAMS:].fill_(NOTHING)
        if self._prefixes:
            history[:, 0, audio] = self._prefixes.at(rows, steps[:, None] - self._first_audio_step)
        self._history.index_copy_(0, rows, history)
        self._hidden.index_copy_(0, rows, hidden)
        self._steps.index_copy_(0, rows, steps + 1)
        self.wants_word[:count] = wants_word

    def depth_stage(self, rows: Tensor, codebooks: int) -> None:
        """Complete each row's step with its audio tokens."""
        steps, history = self._steps[rows] - 1, self._history[rows]
        audio = history[:, :, TEXT_STREAMS : TEXT_STREAMS + codebooks]
        choose = self.sampler.audio_chooser(rows, steps, audio[:, 1 : 1 + PENALTY_WINDOW])
        tokens = self._depth(self._hidden[rows], history[:, 0, :TEXT_STREAMS], codebooks, choose)
        own_steps = steps[:, None] - self._prefixes.lengths[rows] if self._prefixes else steps[:, None]
        audio[:, 0] = torch.where(own_steps < self._first_audio_step[:codebooks], audio[:, 0], tokens)
        self._history.index_copy_(0, rows, history)

    def codec_stage(self, rows: Tensor, pages: int) -> None:
        """Undo the delays between codebooks, and decode the frame that is now complete."""
        count = len(rows)
        frame = self._history[rows].gather(1, self._frame_ages.expand(count, 1, -1))[:, 0]
        codes = frame[:, TEXT_STREAMS:]
        if self._prefixes:  # The decoder goes through the prefix too, a frame in each of the first steps.
            known = self._prefixes.at(rows, (self._steps[rows][:, None] - 1).expand_as(codes))
            codes = torch.where(known == NOTHING, codes, known)
        codes = codes.clamp(min=0)  # The scratch slot's may be missing.
        self.codes[:count, 0] = frame[:, 0] + (frame[:, 1] + 1) * self._text_base  # as moshi packs the two
        self.codes[:count, 1:] = codes
        self.pcm[:count] = self.codec.decode(rows, codes, pages).clamp_(-PCM_LIMIT, PCM_LIMIT)
