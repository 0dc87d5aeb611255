"""What the options of `serve` come to."""

from voxtick.cli.options.moshi_config import MoshiConfig
from voxtick.cli.options.serve import ServeOptions


def test_the_engine_gets_only_the_options_that_were_set_even_if_to_zero(monkeypatch):
    monkeypatch.delenv("VOXTICK_VOICES", raising=False)
    values = {each.name: each.default for each in ServeOptions.parameters()}
    assert ServeOptions.from_values(values).engine_settings() == {}
    values |= {"temperature": 0.0, "n_q": 2, "eager": True, "cpu": True, "device": "cuda", "port": 1}
    expected = {"temp": 0, "n_q": 2, "eager": True, "device": "cpu"}
    assert ServeOptions.from_values(values).engine_settings() == expected


def test_the_gateway_gets_its_own_options_and_the_keys_of_the_file():
    options = ServeOptions.from_values({"max_queue": 0, "api_key": ["typed"]})
    settings = options.gateway_settings(MoshiConfig(keys=("written",)), {})
    assert (settings.max_queue, settings.api_keys) == (0, ("typed", "written"))
