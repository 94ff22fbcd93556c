"""The page in real Chromium, which `make test-browser` looks for in CHROMIUM or on the PATH."""

import os
import shutil

import pytest

from tests.ops.shop import Site

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
TOKEN = "a-token-of-some-length"
TIMEOUT = 60_000


@pytest.fixture
def expect():
    from playwright.sync_api import expect  # Only `make test-browser` installs it.

    expect.set_options(timeout=TIMEOUT)
    return expect


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.set_default_timeout(TIMEOUT)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def test_the_page_follows_a_pipeline_and_keeps_records_as_text(shop, make_db, relay, topics, page, expect):
    target = make_db("views")
    topics.create(shop.topic, partitions=2)
    topics.write(
        shop.topic, [{"key": MARKUP.encode() * 99, "value": b"\xff", "headers": [("h", MARKUP.encode())]}]
    )
    publisher = relay.start("outbox")
    relay.start("sink", "--db", target.url, "--topic", shop.topic, "--table", "latest")
    site = Site(relay.start("ui", "--listen", "0", "--db", target.url, env={"RELAY_UI_TOKEN": TOKEN}))
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    page.goto(f"http://{site.address}/?token={TOKEN}")

    assert page.url == f"http://{site.address}/"
    card = page.locator("#relays article", has_text=shop.name)
    expect(card.locator(".badge")).to_have_text("running")
    expect(page.locator("#sinks article", has_text=target.name).locator(".badge")).to_have_text(
        "dead letters"
    )
    expect(page.locator("#rate .legend")).to_contain_text(shop.name)
    expect(page.locator("#groups")).to_contain_text(f"relay.sink-{target.name}")
    expect(page.locator("#letters")).to_contain_text(MARKUP)

    page.fill("#filter", shop.topic)
    page.click(f"#topics tr:has-text('{shop.topic}')")
    expect(page.locator("#partitions button")).to_have_count(3)
    page.click("#records tr:has-text('base64:/w==')")
    expect(page.locator("#detail")).to_contain_text(f"h: {MARKUP}")
    page.click("#close")

    exact = f'{{"n":12345678901234567890.10,"note":"{MARKUP}"}}'
    shop.add(exact.encode())
    expect(page.locator("#records")).to_contain_text(exact)
    expect(page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)
    assert page.title() == "relay"
    assert all(url.startswith(f"http://{site.address}/") for url in requests)

    publisher.stop()
    expect(card.locator(".badge")).to_have_text("stopped")
    site.process.stop()
    expect(page.locator("#verdict")).to_have_text("No live data")


def test_the_page_shows_an_outage_of_kafka_and_its_end(proxied_kafka, relay, page, expect):
    _, proxy = proxied_kafka
    site = Site(relay.start("ui", "--listen", "0", "--brokers", proxy.address))
    page.goto(f"http://{site.address}/")
    expect(page.locator("#verdict")).to_have_text("Nothing is running")

    proxy.cut()
    expect(page.locator("#outage")).to_contain_text("Kafka at")

    proxy.restore()
    expect(page.locator("#outage")).to_be_hidden()
