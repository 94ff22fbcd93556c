"""No Docker engine is needed: these check what Compose makes of the file."""

import json
import subprocess

import click
import pytest

from relay.cli.main import relay as cli
from scripts.servers.cache import COMPOSE, conda
from scripts.servers.process import ROOT


def services(**variables):
    program = next(conda(COMPOSE).rglob("docker-compose"))
    command = [program, "--file", ROOT / "compose" / "compose.yaml", "config", "--format", "json"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize(
    ("variables", "external"),
    [({}, "127.0.0.1:9092"), ({"KAFKA_HOST": "dev.example", "KAFKA_PORT": "9192"}, "dev.example:9192")],
)
def test_kafka_advertises_the_chosen_host_outside_and_its_own_name_inside(variables, external):
    advertised = services(**variables)["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]

    assert advertised == f"INTERNAL://kafka:19092,EXTERNAL://{external}"


def test_ports_are_published_on_loopback_only():
    hosts = {port["host_ip"] for service in services().values() for port in service.get("ports", [])}

    assert hosts == {"127.0.0.1"}


def test_every_relay_service_has_a_command_line_that_parses(monkeypatch):
    parsed = []
    for service in services().values():
        if "build" in service and not service.get("entrypoint"):
            name, *arguments = service["command"]
            with monkeypatch.context() as patch:
                for variable, value in service["environment"].items():
                    patch.setenv(variable, value)
                cli.get_command(click.Context(cli), name).make_context(name, arguments)
            parsed.append(name)

    assert sorted(parsed) == ["cdc", "migrate", "outbox", "sink", "sink", "ui"]
