import logging

import orjson
import pytest

from relay.core.errors import BadInput
from relay.core.files import read_secret
from relay.core.redact import secret
from relay.kafka.properties import read_properties
from relay.telemetry.logs import configure_logs


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "file").write_bytes(text.encode())
        return str(path)

    return save


@pytest.mark.parametrize("text", ["é b", "é b\n", "\ufeffé b\r\n", "é b \r\n\r\n", "\né b\r"])
def test_a_password_file_gives_the_same_however_it_was_saved(saved, text):
    assert read_secret(saved(text), "UNUSED") == "é b"


@pytest.mark.parametrize("text", ["", " \n", "user\nhidden\n"])
def test_a_password_file_without_exactly_one_line_is_refused(saved, text):
    with pytest.raises(BadInput, match="lines of text"):
        read_secret(saved(text), "UNUSED")


def test_a_variable_loses_only_its_line_end(monkeypatch):
    monkeypatch.setenv("SOME_PASSWORD", " a b \n")

    assert read_secret(None, "SOME_PASSWORD") == " a b "


@pytest.mark.parametrize(
    "line",
    ["hidden", "hidden words", "hidden==", "sasl.password=", 'sasl.password="hidden"', r"a.b=\uhidden"],
)
def test_a_bad_line_of_properties_is_named_and_never_shown(saved, line):
    with pytest.raises(BadInput, match="line 3") as refusal:
        read_properties(saved(f"# Login\r\nsasl.username=me\r\n{line}\r\n"))

    assert "hidden" not in str(refusal.value).partition("line 3")[2]


@pytest.mark.parametrize("option", ["--db-ca", "--kafka-ca"])
def test_an_empty_ca_is_not_taken_for_none(relay, option):
    result = relay.run("outbox", "--db", "mysql://u@127.0.0.1:1/d", "--brokers", "127.0.0.1:1", option, "")

    assert (result.code, option in result.stderr, "empty" in result.stderr) == (2, True, True)


def test_help_shows_no_variables_value(relay):
    env = {"RELAY_DB": "mysql://u:hidden@localhost/d", "RELAY_KAFKA_PROPERTY": "sasl.password=hidden"}

    assert "hidden" not in relay.ok("outbox", "--help", env=env).output


def test_an_error_does_not_steer_the_terminal(relay):
    result = relay.run("topics", "list", "--kafka-config", "\x1b[2J")

    assert result.stderr.startswith(r"Error: \x1b[2J cannot be read")


@pytest.mark.parametrize("log_format", ["plain", "json"])
def test_a_log_line_holds_no_secret_and_no_control_character(log_format, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs(log_format, "info")

    logging.getLogger("relay").info("%s in %s", secret("a long password"), "t\x1b[2J\nforged\udcff")

    [line] = capsys.readouterr().err.splitlines()
    message = orjson.loads(line)["message"] if log_format == "json" else line.split(" ", 2)[2]
    assert message == r"*** in t\x1b[2J\nforged\udcff"
