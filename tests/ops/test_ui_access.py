import json

import pytest

from relay.core.errors import BadInput
from relay.ui.access import Access
from tests.ops.shop import Site

TOKEN = "a token; of some length"


@pytest.fixture
def start_ui(kafka, relay):
    def start(*options, **env):
        return Site(relay.start("ui", "--brokers", kafka.bootstrap, "--listen", "0", *options, env=env))

    return start


def test_the_page_only_reads_and_only_under_its_own_name(start_ui, topics, name):
    topics.write(topics.create(name), [b"x" * 100_000])
    site = start_ui()

    assert site.address.startswith("127.0.0.1:")
    assert [site.get("/", Host=host).status for host in ("localhost:1", "[::1]:1")] == [200, 200]
    for host in ("other.invalid", "localhost.other.invalid", "localhost@other.invalid", ""):
        assert [site.get(path, Host=host).status for path in ("/", "/api/topics")] == [403, 403]
    assert [site.get("/api/topics", method).status for method in ("POST", "DELETE")] == [501, 501]
    assert site.get("/../ui.py").status == 404
    assert site.get(f"/api/records?name={name}-missing").status == 400
    assert f"{name}-missing" not in topics.names()
    [record] = json.loads(site.get(f"/api/records?name={name}").text)
    assert record["value"] == "x" * 20_000 + "… (100,000 characters in all)"
    assert site.process.stop().code == 0


def test_with_a_token_nothing_is_served_without_it(start_ui):
    site = start_ui("--allow-host", "relay.invalid", RELAY_UI_TOKEN=TOKEN)

    for path in ("/", "/main.js", "/api/pipeline", "/?token=wrong"):
        assert site.get(path, Cookie="relay_ui=00", Authorization="Bearer é").status == 401
    welcome = site.get("/?token=a+token%3B+of+some+length")
    cookie = welcome.headers["Set-Cookie"].partition(";")[0]
    assert (welcome.status, welcome.headers["Location"]) == (303, "./")
    assert site.get("/api/pipeline", Cookie=cookie, Host="relay.invalid").status == 200
    assert site.get("/api/pipeline", Authorization=f"Bearer {TOKEN}").status == 200
    assert site.get("/api/pipeline", Cookie=cookie, Host="other.invalid").status == 403
    assert "some" not in site.process.stop().output


@pytest.mark.parametrize(
    ("host", "others", "token"),
    [("0.0.0.0", [], None), ("::", [], None), ("127.0.0.1", ["relay.invalid"], None), ("::", [], "short")],
)
def test_beyond_loopback_a_good_token_is_required(host, others, token):
    with pytest.raises(BadInput, match="token"):
        Access(host, others, token)
