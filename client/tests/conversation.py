"""Three turns for a stock service to speak, and what `hum` makes of them."""

import asyncio

from support.serving import wait_until

FIRST = ["Your total comes to $4.75 today.", "Thank you for calling us, and have a good day."]
# `hum` takes 20 ms over a word, so only the barge-in can free this turn's slot in time.
INTERRUPTED = f"Let me {'go on and on, ' * 500}for ever. And there is more."
SECONDS_TO_FREE = 20
LAST = ["Yes, of course, please go ahead.", "I am listening to you now."]


async def expected(hum, vendor, sentences):
    """The audio of a turn, and the start of each word, by the server's own protocol."""
    data, starts = b"", []
    language = "en" if vendor == "cartesia" else None  # The others' services name none unless told to.
    for text in sentences if vendor == "openai" else [" ".join(sentences)]:
        reply = await asyncio.to_thread(hum.speak, text, language=language)
        starts += [len(data) / 48_000 + word["start_s"] for word in reply.of_type("word")]
        data += reply.data
    return data, starts


async def wait_for_slots(hum, used):
    await asyncio.to_thread(wait_until, lambda: hum.status()["slots"]["used"] == used, SECONDS_TO_FREE)
