"""The device's half of a tick: three stages that hand over through slot-indexed buffers."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .....common.errors import RequestError
from .....voices.embedding import Embedding
from .....voices.recording import Prefix
from ....codecs.families.mimi import mimi_decoder
from ....codecs.nn.network import CodecNetwork, SlotTable
from ....interface.config import Config
from ....interface.slots import FRAME_SAMPLES, Sampling, SpeakerVoices
from ....interface.text_tokens import NOTHING
from ....kernels.feeder import REPORTED
from ....runtime.device import codec_type
from ....runtime.memory import MemoryNeeds, free_bytes, plan_memory
from ....runtime.paged_cache import AttentionShape, PagedCache
from ....runtime.placement import Placement
from ....runtime.transfer import download, upload, write
from ..checkpoint.loading import MoshiModules
from ..host.script import Pacing, TextTokens
from .backbone import Backbone
from .depth import DepthModel
from .feeder import Feeder
from .guidance import GuidanceTable
from .lead_rows import LeadRows
from .prefixes import Prefixes
from .sampler import PENALTY_WINDOW, Sampler
from .voice_bank import VoiceBank
from .watch import Watch

TEXT_STREAMS = 2  # A step's tokens are the two text streams, then the codebooks.
PCM_LIMIT = 0.99
SMALL_STATE_BYTES = 2**19  # per slot: its voices and history
ROW_VALUES = 2**20  # the windows of the codec's widest convolution, and what is alive beside them


def with_spare_rows(rows: int) -> int:
    """The backbone takes more rows than the other stages, for the guessed steps of starting streams."""
    return rows + max(16, min(4 * rows, 64), rows // 2)


class Results(NamedTuple):
    """By row. Codes and PCM are valid for the rows that the codec ran."""

    reports: np.ndarray  # for `WordScript.take`
    wishes: np.ndarray  # the model's text tokens
    codes: np.ndarray
    pcm: np.ndarray


class KyutaiNetwork:
    def __init__(
        self,
        checkpoint: MoshiModules,
        config: Config,
        channels: int,
        codebooks: int,
        slots: int | None,  # `None` for as many as fit
        place: Placement,
    ) -> None:
        """`channels` is an embedding's, or 0 for a model that takes prefixes."""
        lm, device = checkpoint.lm, place.device
        self._default_guidance = config.cfg_coef
        self._guidance = GuidanceTable(lm, config.cfg_coef)
        self.lanes = lanes = self._guidance.lanes
        self._backbone = Backbone(place, lm, self._guidance.table)
        self._depth = DepthModel(place, lm, codebooks)
        self.codebooks = codebooks
        self.pacing = Pacing(
            checkpoint.lookahead, config.initial_padding, config.max_padding, config.padding_between
        )

        self.first_steps: list[int] = [checkpoint.audio_delay + each for each in lm.delays[1 : 1 + codebooks]]
        self.first_frame_step: int = checkpoint.audio_delay + max(lm.delays)
        self.tail_steps = self.first_frame_step + config.final_padding  # after the text's end
        self.codec_type = codec_type(config, place)
        codec = CodecNetwork(place.unquantized(self.codec_type))
        codec.layers = mimi_decoder(codec, checkpoint.mimi, codebooks)

        # The weights are in place, so what is free now is for the streams.
        shape = AttentionShape.of(lm.transformer)
        ring = lanes * shape.ring_bytes(place.dtype)
        row = ROW_VALUES * self.codec_type.itemsize
        self.needs = MemoryNeeds(ring, codec.slot_bytes + SMALL_STATE_BYTES, row)
        self.plan = plan = plan_memory(slots, config, self.needs, free_bytes(device))
        slots, text_tokens = plan.slots, len(lm.text_linear.weight)
        self.codec = SlotTable(codec, slots)
        self.cache = PagedCache(slots, lanes, shape, place, plan.cache_bytes)
        self.voices = VoiceBank(place, channels, slots, lanes) if channels else None
        self._prefixes = None if channels else Prefixes(slots, codebooks, device)
        self.text_rows = with_spare_rows(plan.rows)
        self.feeder = Feeder(self.pacing, slots, self.text_rows, place)
        self.leads = LeadRows(slots, self.text_rows, device)
        self.sampler = Sampler(config, slots, text_tokens, lm.card, place)
        self.watch = Watch(text_tokens, lm.card, codebooks, lanes, device)

        delays = [lm.delays[0], *lm.delays]
        self._delays = torch.tensor(delays, device=device)
        self._initial = torch.tensor([lm.text_card, NOTHING] + [lm.card] * lm.n_q, device=device)
        self._first_audio_step = torch.tensor(self.first_steps, device=device)
        self._frame_ages = (max(delays) - self._delays)[: TEXT_STREAMS + codebooks]
        self._text_base: int = lm.text_card + 1

        # State by slot. The history is newest first, and serves as delay line and as penalty window.
        remembered = 1 + max(PENALTY_WINDOW, *delays)
        self._history = torch.full((slots + 1, remembered, len(delays)), NOTHING, device=device)
        self._steps = torch.zeros(slots + 1, dtype=torch.long, device=device)
        # Sampling would hide a NaN, since it makes valid tokens of any logits. So each slot's logits are
        # summed here, and a sum that is not finite spoils its PCM, where the host sees it.
        self._checksums = torch.zeros(slots + 1, device=device)
        self._conditions = torch.zeros(slots + 1, lanes, 1, dtype=torch.long, device=device)
        self._hidden = torch.zeros(slots + 1, lanes, lm.dim, dtype=place.dtype, device=device)

        # Results by row, in one tensor so that one copy takes them.
        columns = [REPORTED, 1, 1 + codebooks, FRAME_SAMPLES]
        self._results = torch.zeros(self.text_rows, sum(columns), dtype=torch.int32, device=device)
        self._reports, self._wishes, self._codes, pcm = self._results.split(columns, 1)
        self._pcm = pcm.view(torch.float32)

    def fix_shapes(self, fixed: bool) -> None:
        """Eager code skips the work that no stream needs. A graph cannot."""
        for part in filter(None, (self.sampler, self.voices, self.leads)):
            part.fixed_shapes = fixed

    def assign(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> Hashable:
        """Prepares a slot. Returns a key under which the state after its prefix can be cached."""
        strength = self._default_guidance if sampling.cfg is None else sampling.cfg
        conditions = self._guidance.conditions(strength)
        if self.voices:
            self.voices.assign(slot, [voice for voice in voices if isinstance(voice, Embedding)])
        digests = {voice.digest for voice in voices if isinstance(voice, Prefix)}
        if len(digests) > 1:
            raise RequestError("this model speaks in one voice at a time")
        if self._prefixes and isinstance(voices[0], Prefix):
            self._prefixes.assign(slot, voices[0].codes)
        write(self._conditions[slot, :, 0], conditions)
        self._history[slot].fill_(NOTHING)
        self._steps[slot].zero_()
        self._checksums[slot].zero_()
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

    def hand_over(self, slots: list[int], steps: list[int], texts: list[list[TextTokens]]) -> None:
        """Ends the guessing, and sets the state that ordinary steps would have left.

        `texts` has each slot's text tokens so far, oldest first.
        """
        remembered, device = self._history.shape[1], self._history.device
        latest = [(each[::-1] + [(NOTHING, NOTHING)] * remembered)[:remembered] for each in texts]
        given = [
            (slot, step - 1 - age, *text)
            for slot, step, each in zip(slots, steps, latest, strict=True)
            for age, text in enumerate(each)
        ]
        columns = upload(given, device)
        entries = self._entries(columns[:, 0], columns[:, 1], columns[:, 2:])
        rows, last_steps = columns[::remembered, 0], columns[::remembered, 1]
        self._history.index_copy_(0, rows, entries.unflatten(0, (-1, remembered)))
        self._steps.index_copy_(0, rows, last_steps + 1)

    def results(self, rows: int) -> Callable[[], Results]:
        """Start the tick's one copy to the host. The result waits for it."""
        wait = download(self._results[:rows])

        def split() -> Results:
            reports, wishes, codes, pcm = np.split(wait(), [REPORTED, REPORTED + 1, -FRAME_SAMPLES], 1)
            return Results(reports, wishes[:, 0], codes, pcm.view(np.float32))

        return split

    def text_stage(self, rows: Tensor, pages: int) -> None:
        """Run the backbone, and start each row's step with its text."""
        count = len(rows)
        steps, history = self._steps[rows], self._history[rows]
        previous, targets = history[:, 0], rows
        if leads := self.leads.select(rows):
            is_lead, targets = leads.steps >= 0, leads.targets
            steps = torch.where(is_lead, leads.steps, steps)
            previous = torch.where(
                is_lead[:, None], self._entries(rows, steps - 1, leads.texts_before), previous
            )
        audio = slice(TEXT_STREAMS, TEXT_STREAMS + self.codebooks)
        starting = steps[:, None] <= self._delays
        tokens = torch.where(starting, self._initial, previous)[:, None].repeat(1, self.lanes, 1)
        if self.lanes == 2:  # The unconditioned lane gets no text.
            tokens[:, 1, :TEXT_STREAMS].masked_fill_(~starting[:, :TEXT_STREAMS], NOTHING)
            if self._prefixes:  # Nor does it hear the prefix.
                was_forced = steps[:, None] <= self._first_audio_step + self._prefixes.lengths[rows]
                tokens[:, 1, audio].masked_fill_(was_forced & ~starting[:, audio], NOTHING)
        tokens = torch.cat([tokens, self._conditions[rows]], 2).flatten(0, 1)

        window = self.cache.window(rows, steps[:, None], pages, earlier=leads.earlier if leads else None)
        hidden = self._backbone(tokens, self.cache.pool, window, self.voices and self.voices.select(rows))
        hidden = hidden.view(count, self.lanes, -1)
        logits = self._backbone.text_head(hidden[:, 0]).float()[:, None]
        self._checksums.index_add_(0, rows, logits.sum((1, 2)))
        wishes = self.sampler.choose_text(rows, steps, logits)
        self.watch.see_text(logits, wishes)
        text, report = self.feeder.step(targets, wishes)

        history = torch.cat([self._entries(rows, steps, text)[:, None], history[:, :-1]], 1)
        self._history.index_copy_(0, targets, history)
        self._hidden.index_copy_(0, targets, hidden)
        self._steps.index_copy_(0, targets, steps + 1)
        self._steps[-1].zero_()  # so that padding rows have nothing to attend to
        self._reports[:count], self._wishes[:count, 0] = report, wishes

    def _entries(self, rows: Tensor, steps: Tensor, text: Tensor) -> Tensor:
        """What these steps add to the history, before the depth model has chosen any audio."""
        entries = F.pad(text, (0, self._history.shape[2] - TEXT_STREAMS), value=NOTHING)
        if self._prefixes:
            entries[:, :TEXT_STREAMS].masked_fill_(steps[:, None] < self._prefixes.lengths[rows], NOTHING)
            forced = self._prefixes.at(rows, steps[:, None] - self._first_audio_step)
            entries[:, TEXT_STREAMS : TEXT_STREAMS + self.codebooks] = forced
        return entries

    def depth_stage(self, rows: Tensor, codebooks: int) -> None:
        """Complete each row's step with its audio tokens."""
        steps, history = self._steps[rows] - 1, self._history[rows]
        audio = history[:, :, TEXT_STREAMS : TEXT_STREAMS + codebooks]
        choose = self.sampler.audio_chooser(rows, steps, audio[:, 1 : 1 + PENALTY_WINDOW])
        tokens, logits = self._depth(self._hidden[rows], history[:, 0, :TEXT_STREAMS], codebooks, choose)
        logits = torch.stack(logits)
        self._checksums.index_add_(0, rows, logits.sum((0, 2, 3), dtype=torch.float32))
        self.watch.see_audio(logits, tokens)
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
        self._codes[:count, 0] = frame[:, 0] + (frame[:, 1] + 1) * self._text_base  # as moshi packs the two
        self._codes[:count, 1:] = codes
        pcm = self.codec.decode(rows, codes[:, None], pages)
        fault = (self._checksums[rows] + pcm.sum(1, dtype=torch.float32)) * 0  # NaN, unless all was finite
        self._pcm[:count].copy_(pcm).clamp_(-PCM_LIMIT, PCM_LIMIT)
        self._pcm[:count, 0] += fault
