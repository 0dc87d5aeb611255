"""The documented classes and their signatures are as they were released."""

from pathlib import Path
from typing import get_args

from support.released import assert_as_released, class_facts, member_facts, public

import voxtick_client
from voxtick_client.livekit import TTS
from voxtick_client.pipecat import VoxtickTTSService


def test_the_client_and_its_plugins():
    exported = {name: getattr(voxtick_client, name) for name in voxtick_client.__all__}
    facts = [f"Event: includes {kind.__name__}" for kind in get_args(exported.pop("Event"))]
    for name, kind in (
        exported | {"livekit.TTS": TTS, "pipecat.VoxtickTTSService": VoxtickTTSService}
    ).items():
        facts += class_facts(name, kind)
    # Only a client makes contexts, so their constructors are not public.
    facts = [fact for fact in facts if not fact.startswith(("Context(", "AsyncContext("))]
    error = voxtick_client.VoxtickError("It failed.", "limit")
    facts += member_facts("VoxtickError", error, public(vars(error)))
    assert_as_released(facts, Path(__file__).with_name("released.txt"))
