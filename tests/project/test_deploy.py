"""The files in `deploy/`."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import typer
import yaml
from support.callers import calling
from support.serving import ADMIN, KEY, PATIENCE, Server, free_port, running_server, wait_until

from voxtick.cli.main import app

DEPLOY = Path(__file__).parents[2] / "deploy"
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
needs_haproxy = pytest.mark.skipif(HAPROXY is None, reason="HAProxy is not installed")


@contextmanager
def haproxy(ports, folder, host="127.0.0.1", config=DEPLOY / "haproxy.cfg"):
    port, log_file = free_port(), folder / "haproxy.log"
    env = {f"VOXTICK_SERVER_{number}": f"{host}:{each}" for number, each in enumerate(ports, 1)}
    env["VOXTICK_LISTEN"] = f"127.0.0.1:{port}"
    with log_file.open("w") as log:
        command = [HAPROXY, "-db", "-n", "200", "-f", config]
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as patient:
            assert patient.get(f"http://127.0.0.1:{port}/readyz").status_code == 200
        yield Server(process, log_file, port)
    finally:
        process.kill()
        process.wait()


@needs_haproxy
@pytest.mark.slow
def test_two_servers_restart_in_turn_under_load_and_no_stream_is_cut_or_lost(tmp_path):
    with ExitStack() as stack:

        def start(port=0):
            return stack.enter_context(running_server("--model", "hum", "--slots", 16, "--port", port))

        servers = [start(), start()]
        proxy = stack.enter_context(haproxy([server.port for server in servers], tmp_path))
        with calling(proxy) as outcomes:
            for index in (0, 1):
                wait_until(lambda: all(server.metric("py_connect") >= 3 for server in servers))
                servers[index].process.terminate()
                assert servers[index].process.wait(60) == 0
                outcomes.wait_for_more()
                servers[index] = start(servers[index].port)
            wait_until(lambda: servers[1].metric("py_connect") >= 3)
        print(outcomes.tally)
        assert set(outcomes) == {"whole"}


@needs_haproxy
def test_a_full_server_is_passed_over_and_the_proxy_neither_logs_keys_nor_passes_admin_calls(tmp_path):
    with (
        running_server("--model", "hum", "--max-sockets", 1) as full,
        running_server("--model", "hum") as other,
        haproxy([full.port, other.port], tmp_path) as proxy,
        full.native(),
    ):
        for _ in range(3):
            assert proxy.post(json={"text": "Hello."}).status_code == 200
        for _ in range(3):
            assert proxy.say("Hello.").words == ["Hello."]
        assert full.metric("voxtick_refusals_total", code="overloaded") > 0
        assert proxy.code("/%6detrics") == proxy.load("new", ADMIN, source="hum").status_code == 403
        assert "/api/tts_streaming" in proxy.log and KEY not in proxy.log


@needs_haproxy
def test_servers_whose_names_are_only_in_the_hosts_file_go_on_getting_calls(hum_server, tmp_path):
    """The name server is the test's own, and knows no name. HAProxy bears that for 1 ms instead of 30 s."""
    with socket.socket(type=socket.SOCK_DGRAM) as dns:
        dns.bind(("127.0.0.1", 0))
        dns.settimeout(PATIENCE)
        resolver = f"nameserver own 127.0.0.1:{dns.getsockname()[1]}\nhold nx 1ms\ntimeout resolve 10ms"
        text = (DEPLOY / "haproxy.cfg").read_text().replace("parse-resolv-conf", resolver)
        (config := tmp_path / "haproxy.cfg").write_text(text)
        with haproxy([hum_server.port] * 2, tmp_path, "localhost", config) as proxy:
            while not all(f"voxtick-{n} is going DOWN for maintenance (DNS NX" in proxy.log for n in (1, 2)):
                query, sender = dns.recvfrom(512)
                dns.sendto(query[:2] + b"\x81\x83" + query[4:], sender)  # NXDOMAIN
            for _ in range(2):
                assert proxy.say("Hello.").words == ["Hello."]
            wait_until(lambda: all(f"voxtick-{n}-fixed 101" in proxy.log for n in (1, 2)))


def test_unmutes_service_fits_the_image():
    (service,) = yaml.safe_load((DEPLOY / "unmute.yaml").read_text().replace("!override", ""))[
        "services"
    ].values()
    mounts = dict(reversed(each.split(":")[:2]) for each in service["volumes"])
    verb, *arguments = service["command"]
    options = typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
    assert str(options["config"]) in mounts
    assert int(service["stop_grace_period"].removesuffix("s")) > options["drain_timeout"]
    # Docker makes a missing host folder as root, but gives a named volume the owner that the image has there.
    assert (
        "/" not in mounts["/cache"] and "install -d -o voxtick /cache" in (DEPLOY / "Dockerfile").read_text()
    )


def test_the_manifests_fit_kubernetes_and_the_server(hum_server):
    manifests = list(yaml.safe_load_all((DEPLOY / "kubernetes" / "voxtick.yaml").read_text()))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    pod = manifests[0]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    verb, *arguments = container["args"]
    options = typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pause + options["drain_timeout"] + 5 <= pod["terminationGracePeriodSeconds"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert hum_server.code(container[probe]["httpGet"]["path"]) == 200
    liveness = container["livenessProbe"]
    assert liveness["periodSeconds"] * liveness["failureThreshold"] > options["restart_wait"]


def test_the_dashboard_and_the_autoscaler_ask_for_metrics_that_exist(hum_server):
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    (rule,) = yaml.safe_load((DEPLOY / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    queries = [rule["metricsQuery"], *(target["expr"] for panel in panels for target in panel["targets"])]
    served = set(re.findall(r"^\w+", hum_server.http("GET", "/metrics").text, re.MULTILINE))
    for query in queries:
        assert set() < set(re.findall(r"(?:voxtick|process)_\w+", query)) <= served
