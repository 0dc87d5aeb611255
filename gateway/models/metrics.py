"""The counters and histograms of `/metrics`. A process has one server, so these are its globals."""

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

prometheus_client.disable_created_metrics()
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, help: str, *labels: str) -> Counter:
    return Counter(name, help, labels, registry=REGISTRY)


def _histogram(name: str, help: str, buckets: list[float], *labels: str) -> Histogram:
    return Histogram(name, help, labels, registry=REGISTRY, buckets=buckets)


REFUSALS = _counter("voxtick_refusals", "Requests, sockets and streams that were turned away.", "code")
_ENDED = _counter("voxtick_streams_ended", "Streams, by why they ended.", "model", "reason")
_AUDIO = _counter("voxtick_audio_seconds", "Audio made for streams that have ended.", "model")
_UNDERRUNS = _counter("voxtick_underruns", "Times that a live stream's audio came too late.", "model")
_FIRST_AUDIO = _histogram(
    "voxtick_first_audio_seconds",
    "From a live stream's first text to its first frame.",
    [0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10],
    "model",
)
_TICK = _histogram(
    "voxtick_tick_seconds",
    "The time of one tick.",
    [0.001, 0.0025, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06, 0.08, 0.16, 0.5, 2],
    "model",
)
_LEAD = _histogram(
    "voxtick_playback_lead_seconds",
    "Audio that a live stream's listener has in hand, sampled for each second of it.",
    [0, 0.04, 0.08, 0.16, 0.32, 0.64, 1, 2, 5, 10, 30],
    "model",
)
# moshi-server's, with its buckets.
_STEP_DURATION = _histogram(
    "py_model_step_duration", "The time of one tick.", [0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.08]
)
_STEPS = _histogram("py_model_connection_num_steps", "Frames in a stream.", [2, 25, 62.5, 125, 250, 500, 750])

# A series that appears with its first count would hide that count from `rate`.
USUAL_REASONS = ("end", "cancel", "disconnect", "overloaded", "engine_failed")
for _code in ("overloaded", "unauthorized", "forbidden", "limit", "bad_request"):
    REFUSALS.labels(_code)


class ModelMetrics:
    opened = 0  # streams of every model

    def __init__(self, name: str) -> None:
        self.name = name
        self.first_audio, self.lead = _FIRST_AUDIO.labels(name), _LEAD.labels(name)
        self.underruns = _UNDERRUNS.labels(name)
        self._tick, self._audio = _TICK.labels(name), _AUDIO.labels(name)
        for reason in USUAL_REASONS:
            _ENDED.labels(name, reason)

    def observe_opening(self) -> None:
        ModelMetrics.opened += 1

    def observe_tick(self, seconds: float) -> None:
        self._tick.observe(seconds)
        _STEP_DURATION.observe(seconds)

    def observe_end(self, reason: str, frames: int, seconds: float) -> None:
        _ENDED.labels(self.name, reason).inc()
        self._audio.inc(seconds)
        _STEPS.observe(frames)

    def remove(self) -> None:
        """Once no model has this name."""
        for metric in (_ENDED, _AUDIO, _UNDERRUNS, _FIRST_AUDIO, _TICK, _LEAD):
            metric.remove_by_labels({"model": self.name})
