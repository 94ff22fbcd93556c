"""Numbered records, and what the consumer says of them."""

import json


def test_every_acknowledgement_names_where_the_record_is(relay, topics, name):
    topics.create(name, 3)

    *events, totals = map(json.loads, relay.ok("produce", name, "--verifiable", "2500").stdout.splitlines())

    assert sorted((each["partition"], each["offset"], each["number"]) for each in events) == [
        (each.partition, each.offset, json.loads(each.value)["number"]) for each in topics.read(name)
    ]
    assert (totals["sent"], totals["acknowledged"], totals["failed"]) == (2500, 2500, 0)
    assert "Every record arrived once" in relay.ok("consume", name, "--verifiable").stdout


def test_gaps_repeats_and_disorder_are_reported(relay, topics, name):
    numbers = [1, 2, 2, 6, 5, 7]
    values = [json.dumps({"series": "s", "number": number, "of": 10}).encode() for number in numbers]
    topics.write(topics.create(name), [*values, b"something else"])

    result = relay.run("consume", name, "--verifiable", "--json")

    assert result.code == 4
    assert result.json() == {
        "intact": False,
        "other_records": 1,
        "series": [
            {"series": "s", "expected": 10, "received": 6, "missing": 5, "repeated": 1, "out_of_order": 1}
            | {"gaps": [[0, 0], [3, 4], [8, 9]], "repeats": [2], "disorder": [5]}
        ],
    }
    assert "s missing: 0, 3-4, 8-9" in relay.run("consume", name, "--verifiable").stdout


def test_topic_without_numbered_records_is_not_called_intact(relay, topics, name):
    assert relay.run("consume", topics.create(name), "--verifiable").code == 4


def test_rejected_records_are_reported_and_fail_the_command(relay, topics, name):
    topics.create(name, config={"max.message.bytes": "10"})

    result = relay.run("produce", name, "--verifiable", "3")

    assert result.code == 1
    assert [json.loads(line)["event"] for line in result.stdout.splitlines()] == ["failed"] * 3 + ["finished"]
