"""The text of `/metrics`: the counters, and the gauges that are read off the gateway at each request."""

from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from ..models.metrics import REGISTRY, ModelMetrics
from ..session.gateway import Gateway


class _Snapshot(Collector):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()
        gateway, models = self._gateway, self._gateway.models
        by_name = {name: [each for each in models.running if each.name == name] for name in models.current}
        for name, help, value in [
            ("slots", "Slots of the workers that are up.", lambda model: model.allocator.slots),
            ("slots_used", "Slots that are running or reserved.", lambda model: model.allocator.used),
            ("capacity", "Live streams that can play at once.", lambda model: model.capacity),
            ("queued", "Streams that wait for a slot.", lambda model: len(model.allocator.queue)),
        ]:
            family = GaugeMetricFamily(f"voxtick_{name}", help, labels=["model"])
            for model, versions in by_name.items():
                family.add_metric([model], sum(map(value, versions)))
            yield family

        labels = ["model", "worker", "device"]
        up = GaugeMetricFamily("voxtick_worker_up", "Whether a worker is serving.", labels=labels)
        restarts = CounterMetricFamily("voxtick_worker_restarts", "Replacements of a worker.", labels=labels)
        degraded = GaugeMetricFamily(
            "voxtick_worker_degraded", "Whether a worker has stepped down from the tuned path.", labels=labels
        )
        for model in models.current.values():
            for index, worker in enumerate(model.workers):
                values = [model.name, str(index), worker.request.config.device]
                up.add_metric(values, worker.engine is not None)
                restarts.add_metric(values, worker.restarts)
                degraded.add_metric(values, bool(worker.info and worker.info.degraded))
        yield from (up, restarts, degraded)
        load = gateway.conversions.load
        yield GaugeMetricFamily("voxtick_conversion_load", "The share of the converters that is taken.", load)
        lag = gateway.load.lag
        yield GaugeMetricFamily("voxtick_gateway_lag_seconds", "How late the event loop's timers run.", lag)
        yield GaugeMetricFamily("voxtick_sockets", "Websockets and speech requests.", gateway.sockets)
        yield GaugeMetricFamily("voxtick_ready", "Whether /readyz succeeds.", gateway.is_ready)

        channels = GaugeMetricFamily("py_open_channels", "Streams that have a slot.", labels=["handler"])
        channels.add_metric(["all"], sum(model.allocator.used for model in models.running))
        # Untyped, because a counter's name would get `_total`, which Unmute's dashboard does not ask for.
        connects = UnknownMetricFamily("py_connect", "Streams that were opened.", labels=["handler"])
        connects.add_metric(["all"], ModelMetrics.opened)
        yield from (channels, connects)


def render_metrics(gateway: Gateway) -> bytes:
    return prometheus_client.generate_latest(_Snapshot(gateway))
