"""One speaker of a voice that has several. All of them share the voice's file, and its loading."""

from concurrent.futures import Future
from dataclasses import replace

from ..common.errors import RequestError
from .catalog import VoiceEntry
from .formats import Prepared, VoiceFile
from .traits import SPEAKER_MARK

SPEAKERS_SHOWN = 8  # in an error


def speaker_entry(entry: VoiceEntry, speaker: str) -> VoiceEntry:
    if (number := entry.traits.speaker_number(speaker)) is not None:
        return replace(entry, name=f"{entry.name}{SPEAKER_MARK}{speaker}", speaker_of=(entry, number))
    names = entry.traits.speakers
    shown = ", ".join(map(repr, names[:SPEAKERS_SHOWN])) + (", ..." if len(names) > SPEAKERS_SHOWN else "")
    advice = f"give a number from 0 to {len(names) - 1}, or one of {shown}" if names else "it has only one"
    raise RequestError(
        f"the voice {entry.name!r} has no speaker {speaker[:100]!r}: {advice}", "unknown_voice"
    )


def as_speaker(voice: Future[Prepared], number: int) -> Future[Prepared]:
    chosen: Future[Prepared] = Future()

    def choose(_: object) -> None:
        if not chosen.set_running_or_notify_cancel():
            return
        try:
            file = voice.result()
            assert isinstance(file, VoiceFile)
            chosen.set_result(replace(file, speaker=number))
        except Exception as error:
            chosen.set_exception(error)

    voice.add_done_callback(choose)
    return chosen
