"""What moshi's own `TTSModel.generate` makes of the same input."""

import numpy as np
import torch
from moshi.conditioners import ConditionAttributes
from moshi.models.loaders import CheckpointInfo
from moshi.models.tts import Entry, TTSModel
from support.stepping import PAD, VOICES, Heard

from voxtick.engine.interface.config import Config
from voxtick.engine.models.kyutai.checkpoint.files import locate


class Oracle:
    def __init__(self, folder, cfg_coef=2.0, padding_between=1, dtype=torch.float32, **settings):
        files = locate(Config(hf_repo=folder))
        info = CheckpointInfo.from_hf_repo(
            "", files.language_model, files.mimi, files.tokenizer, files.config
        )
        settings.setdefault("n_q", info.lm_config["dep_q"])
        self.tts = TTSModel.from_checkpoint_info(info, dtype=dtype, temp=0, **settings)
        suffix = files.voices.suffix if files.voice_channels else ""
        self.voices = {name: folder / "voices" / f"{name}{suffix}" for name in VOICES}
        self._padding_between = padding_between
        self._distilled_cfg = cfg_coef if self.tts.valid_cfg_conditionings else None
        self.tts.cfg_coef = 1 if self._distilled_cfg else cfg_coef

    def attributes(self, voice, places=2):
        if not self.tts.multi_speaker:
            return ConditionAttributes({}, {})
        names = voice if isinstance(voice, list) else [voice] * places
        attributes = self.tts.make_condition_attributes(
            [self.voices[name] for name in names], self._distilled_cfg
        )
        if self._distilled_cfg is None:
            del attributes.text["cfg"]
        return attributes

    def speak(self, utterances, places=2):
        scripts = [[self._entry(tokens) for tokens in utterance.entries] for utterance in utterances]
        voices = [utterance.voice for utterance in utterances]
        prefixes = (
            None if self.tts.multi_speaker else [self.tts.get_prefix(self.voices[voice]) for voice in voices]
        )
        return self.generate(scripts, [self.attributes(voice, places) for voice in voices], prefixes)

    @torch.inference_mode()
    def generate(self, scripts, attributes, prefixes=None):
        tts = self.tts
        tts.final_padding += 2  # moshi-server runs on for the acoustic delay, and `generate` does not.
        result = tts.generate(scripts, attributes, prefixes)
        tts.final_padding -= 2
        codes = torch.cat(result.frames[tts.delay_steps :], 2)
        pcm = self._decode(codes[:, 1:]).clamp(-0.99, 0.99)
        codes = torch.nn.functional.pad(codes.mT, (0, 33 - codes.shape[1]))
        lengths = [end + tts.final_padding for end in result.end_steps]
        starts = [prefix.shape[1] for prefix in prefixes] if prefixes else [0] * len(scripts)
        return [
            Heard(
                codes[row, start:length].tolist(),
                list(pcm[row, start:length].numpy()),
                [step - start for step in result.all_consumption_times[row]],
            )
            for row, (start, length) in enumerate(zip(starts, lengths, strict=True))
        ]

    def _decode(self, codes):
        """As `mimi.decode` does frame by frame. Only the attention's ring depends on how frames are cut."""
        mimi = self.tts.mimi
        latents = mimi.upsample(mimi.decode_latent(codes))
        with mimi.decoder_transformer.streaming(len(codes)):
            attended = [mimi.decoder_transformer(frame)[0] for frame in latents.chunk(codes.shape[2], 2)]
        return mimi.decoder(torch.cat(attended, 2))[:, 0].unflatten(1, (codes.shape[2], -1))

    def _entry(self, tokens):
        if set(tokens) == {PAD}:
            return Entry([], "", padding=len(tokens))
        return Entry(
            tokens, "", padding=len(tokens) + self._padding_between - 1 if self._padding_between else 0
        )


def assert_same_speech(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert theirs.codes
        assert ours.entry_steps == theirs.entry_steps
        assert ours.codes == theirs.codes
        np.testing.assert_allclose(ours.pcm, theirs.pcm, atol=1e-4)
