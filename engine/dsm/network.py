"""The device's half of a tick: three stages that hand over through slot-indexed buffers."""

import torch
from torch import Tensor

from ...voices.embedding import Embedding
from ..codecs.mimi import MimiDecoder
from ..config import Config
from ..layers import Placement
from ..paged_cache import AttentionShape, PagedCache
from ..slots import FRAME_SAMPLES, Sampling
from .backbone import Backbone
from .checkpoint import Checkpoint
from .depth import DepthModel
from .feeder import NEW_WORD, NOTHING, PAD
from .guidance import Guidance
from .sampler import PENALTY_WINDOW, Sampler
from .voice_bank import VoiceBank

TEXT_STREAMS = 2  # A step's tokens are the two text streams, then the codebooks.
PCM_LIMIT = 0.99


class Network:
    def __init__(
        self, checkpoint: Checkpoint, config: Config, codebooks: int, slots: int, place: Placement
    ) -> None:
        lm, device = checkpoint.lm, place.device
        self._default_guidance = config.cfg_coef
        self._guidance = Guidance(lm, config.cfg_coef)
        self._lanes = lanes = self._guidance.lanes
        self._backbone = Backbone(place, lm, self._guidance.table)
        self._depth = DepthModel(place, lm, codebooks)
        self.codec = MimiDecoder(checkpoint.mimi, codebooks, slots, device)
        self.cache = PagedCache(slots, lanes, AttentionShape.of(lm.transformer), place.dtype, device)
        self.voices = VoiceBank(place, lm.condition_provider.conditioners["speaker_wavs"].dim, slots, lanes)
        self.sampler = Sampler(config, slots, lm.card, device)

        delays = [lm.delays[0], *lm.delays]
        self._delays = torch.tensor(delays, device=device)
        self._initial = torch.tensor([lm.text_card, NOTHING] + [lm.card] * lm.n_q, device=device)
        self._first_audio_step = self._delays[TEXT_STREAMS:] + checkpoint.audio_delay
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

    def assign(self, slot: int, voice: Embedding, places: int, sampling: Sampling) -> None:
        strength = self._default_guidance if sampling.cfg is None else sampling.cfg
        self._conditions[slot, :, 0].copy_(torch.tensor(self._guidance.conditions(strength)))
        self._history[slot].fill_(NOTHING)
        self._steps[slot].zero_()
        self.voices.assign(slot, voice, places)
        self.sampler.assign(slot, sampling, strength)

    def release(self, slot: int) -> None:
        self.cache.release(slot)
        self.codec.reset(slot)
        self.voices.release(slot)
        self.sampler.release(slot)

    def text_stage(self, rows: Tensor, pages: int) -> None:
        """Run the backbone, and start each row's step with the text move that the model asks for."""
        count = len(rows)
        steps, history = self._steps[rows], self._history[rows]
        starting = steps[:, None] <= self._delays
        tokens = torch.where(starting, self._initial, history[:, 0])[:, None].repeat(1, self._lanes, 1)
        if self._lanes == 2:  # The unconditioned lane gets no text.
            tokens[:, 1, :TEXT_STREAMS].masked_fill_(~starting[:, :TEXT_STREAMS], NOTHING)
        tokens = torch.cat([tokens, self._conditions[rows]], 2).flatten(0, 1)

        window = self.cache.window(rows, steps[:, None], pages)
        hidden = self._backbone(tokens, self.cache.pool, window, self.voices.select(rows))
        hidden = hidden.view(count, self._lanes, -1)
        logits = self._backbone.text_head(hidden[:, 0].contiguous())
        wants_word = self.sampler.choose_text(rows, steps, logits) == NEW_WORD

        history = history.roll(1, 1)
        moves = self.text_moves[:count]
        history[:, 0, :TEXT_STREAMS] = torch.where(wants_word[:, None], moves[:, 1], moves[:, 0])
        history[:, 0, TEXT_STREAMS:].fill_(NOTHING)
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
        audio[:, 0] = tokens.masked_fill_(steps[:, None] < self._first_audio_step[:codebooks], NOTHING)
        self._history.index_copy_(0, rows, history)

    def codec_stage(self, rows: Tensor, pages: int) -> None:
        """Undo the delays between codebooks, and decode the frame that is now complete."""
        count = len(rows)
        frame = self._history[rows].gather(1, self._frame_ages.expand(count, 1, -1))[:, 0]
        codes = frame[:, TEXT_STREAMS:].clamp(min=0)  # The scratch slot's may be missing.
        self.codes[:count, 0] = frame[:, 0] + (frame[:, 1] + 1) * self._text_base  # as moshi packs the two
        self.codes[:count, 1:] = codes
        self.pcm[:count] = self.codec.decode(rows, codes, pages).clamp_(-PCM_LIMIT, PCM_LIMIT)
