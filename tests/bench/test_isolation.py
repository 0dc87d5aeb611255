"""`voxtick bench isolation`. Its times are not judged here."""

import pytest
from support.serving import assert_fails, run

from voxtick.bench.isolation import run as isolation


@pytest.mark.slow
def test_an_input_is_sent_to_a_server_of_its_own_while_another_caller_is_served(monkeypatch):
    monkeypatch.setattr(isolation, "QUIET_SECONDS", 0.1)
    result = isolation.measure("msgpack-arrays-8mb")
    assert ("the limit is 2097152" in result.answer, result.errors) == (True, [])
    assert 8 <= result.growth_mb < 100 and result.gap_ms > 0


def test_an_unknown_input_is_named():
    assert_fails(run("bench", "isolation", "--only", "digits,nonsense"), "'nonsense'", "brackets")
