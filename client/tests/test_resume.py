"""A new connection reads the rest of a text as the old one would have."""

import pytest
from support.serving import KEY

from voxtick_client import AsyncClient, Flushed, Word
from voxtick_client.ledger import Ledger

FRAME_BYTES = 3840


def replayed_text(ledger):
    return "".join(message["text"] for message in ledger.replay() if message["type"] == "text")


def cut_in(word, reply, text, **options):
    """The ledger of a context that has had `reply`, as far as the first frame of `word`."""
    ledger = Ledger(options)
    ledger.record({"type": "text", "text": text})
    messages = iter(reply)
    while (message := next(messages)).get("text") != word:
        ledger.receive(message)
    ledger.receive(message)
    ledger.receive(next(each for each in messages if each["type"] == "audio"))
    return ledger


@pytest.mark.parametrize(
    ("text", "word", "rest"),
    [
        ("We have just raised $5 million today.", "million", "just raised five million dollars today."),
        ("It is on account number 123 456.", "456.", "account number one two three, four five six."),
        ("It is $5. Thank you.", "Thank", "Thank you."),
        ("One two three four five.", "four", "three four five."),
        ("Now remove the <script> from your own page.", "page.", "own page."),
        (f"Try {'7% ' * 20}now.", "now.", f"{'seven percent ' * 11}now."),
    ],
    ids=["price", "label", "sentence", "plain", "mention", "long row"],
)
def test_a_reading_of_several_words_is_not_split(hum, text, word, rest):
    ledger = cut_in(word, hum.speak(text, language="en"), text)
    assert hum.speak(replayed_text(ledger), language="en").spoken == rest


@pytest.mark.parametrize(
    ("text", "replayed"),
    [
        ("Ready? [S2] Yes. Soon.", "[S2] Soon."),
        ("Ready? [s2]:Yes. Soon.", "[s2] Soon."),
        ("[S2] Ready?[S1] Yes. Soon.", "[S1] Soon."),
        ("[S2] Ready? <think> Or [S1] </think> Yes. Soon.", "[S2] Soon."),
        ("Ready? Yes. Soon.", "Soon."),
    ],
)
def test_the_speaker_is_named_again(hum, text, replayed):
    voices = hum.voice_names() * 2
    ledger = cut_in("Soon.", hum.speak(text, voices=voices), text, voices=voices)
    assert replayed_text(ledger).split() == replayed.split()


def test_a_speaker_that_tokens_chose_is_named_again():
    ledger = Ledger({"voices": ["alice", "bob"]})
    ledger.record({"type": "tokens", "tokens": [2, 77], "text": "Yes."})
    ledger.receive({"type": "word", "text": "Yes.", "spoken": "Yes.", "start_s": 0, "stop_s": 0.08})
    ledger.receive({"type": "audio", "data": bytes(FRAME_BYTES), "flags": 0})
    assert replayed_text(ledger).split() == ["[S2]"]


async def say(context, text):
    await context.send(text)
    await context.flush()
    events = []
    while not isinstance(event := await anext(context), Flushed):
        events.append(event)
    return events


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("One moment. <think> The caller", "is wrong. </think> Done."),
        ("Let me think.<think>The caller", "is wrong.</think>Done."),
        ('<think>No.</think> <tool_call id="a b"> look', "up </tool_call> Done."),
        ("[THINK] The caller", "is wrong. [/THINK] Done."),
        ("<|channel|>analysis<|message|>The caller", "is wrong.<|end|> Done."),
        ("```tool_code\nlook", "up\n``` Done."),
        ("Wait. <think> No. </think>", "Done."),
    ],
)
async def test_a_silent_block_stays_as_it_was(hum_link, before, after):
    async with AsyncClient(hum_link.url, api_key=KEY) as client:
        context = await client.open()
        await say(context, before)
        hum_link.cut()
        words = [event for event in await say(context, after) if isinstance(event, Word)]
    assert hum_link.connections == 2
    assert [word.text for word in words] == after.split()
    assert [word.spoken for word in words if word.spoken] == ["Done."]
