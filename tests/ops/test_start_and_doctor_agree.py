"""Whatever stops a start is a problem in `relay doctor`, in the same words."""

import pytest

ITEMS = "CREATE TABLE items (id INT PRIMARY KEY, password TEXT)"


def assert_agree(relay, *command, words):
    checks = relay.run("doctor", *command, "--json").json()["checks"]
    problems = [check["message"] for check in checks if check["level"] == "problem"]
    start = relay.run(*command, "--drain")

    assert start.code in (1, 2)
    assert len(problems) == 1 and words in problems[0], problems
    # The commands that the two print differ by the word `doctor` and by --drain.
    assert problems[0].partition("`relay")[0] in start.stderr


@pytest.mark.parametrize(
    ("statement", "command", "words"),
    [
        ("UPDATE outbox_version SET version_num = '9999'", "outbox", "Upgrade this relay"),
        (
            "INSERT INTO outbox_owner (id, name, token, has_published) VALUES (1, 'other', UUID(), 1)",
            "outbox",
            "published under the name other",
        ),
        (ITEMS, "cdc --exclude-column items.id", "part of the key"),
    ],
)
def test_what_stops_a_relay_is_a_problem(shop, relay, statement, command, words):
    shop.db.execute(statement)

    assert_agree(relay, *command.split(), words=words)


def test_what_stops_a_sink_is_a_problem(make_db, relay, topics, kafka, name):
    target = make_db("target")
    topics.create(topic := f"outbox.event.{name}")
    sink = ("sink", "--db", target.url, "--brokers", kafka.bootstrap, "--topic", topic, "--table", "latest")

    target.execute("CREATE TABLE latest (id INT PRIMARY KEY)")
    assert_agree(relay, *sink, words="lacks aggregate_type")
    assert target.column("SHOW TABLES") == ["latest"]

    target.execute("DROP TABLE latest")
    relay.ok(*sink, "--drain")
    target.execute("UPDATE _relay_offsets SET applier = 'mirror'")
    assert_agree(relay, *sink, words="as `mirror`")

    target.execute("DROP TABLE _relay_dead_letters")
    assert_agree(relay, *sink, words="has lost the table _relay_dead_letters")
