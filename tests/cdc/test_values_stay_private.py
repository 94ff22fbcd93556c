"""A row's values go to its table's topic. The status topic and the log have other readers."""

from tests.support.waiting import wait_until

PEOPLE = "CREATE TABLE people (mail VARCHAR(40) PRIMARY KEY, photo LONGTEXT)"


def reports(cdc):
    values = [each.value or b"" for each in cdc.topics.read("relay.status")]
    return b"".join(each for each in values if cdc.name.encode() in each)


def test_snapshots_cursor_stays_out_of_the_status(cdc, db):
    db.execute(PEOPLE)
    db.execute_many("INSERT INTO people VALUES (%s, '')", [(f"{n}@example.org",) for n in range(20_000)])
    running = cdc.start("--chunk-rows", "1")
    wait_until(
        lambda: cdc.topics.names(cdc.position_topic) and (cdc.position() or {}).get("cursors"), "a cursor"
    )

    running.stop()

    assert b'"ending":"stopped"' in reports(cdc)
    assert b"example.org" not in reports(cdc)


def test_rejected_rows_text_key_stays_out_of_the_status_and_the_log(cdc, db):
    db.execute_all(PEOPLE, "INSERT INTO people VALUES ('ann@example.org', ''), ('bob@example.org', '')")
    db.execute("INSERT INTO people VALUES ('cy@example.org', REPEAT('x', 50000))")
    cdc.topics.create(cdc.topic("people"), config={"max.message.bytes": "600"})
    db.execute("UPDATE people SET photo = HEX(RANDOM_BYTES(1000)) WHERE photo != ''")

    result = cdc.relay.run(*cdc.arguments("--drain", "--chunk-rows", "1", "--log-level", "debug"))

    assert f"{db.name}.people" in result.last_words(1)
    assert "example.org" not in result.output
    wait_until(lambda: b"Kafka rejects" in reports(cdc), "the last report")
    assert b"example.org" not in reports(cdc)


def test_outbox_table_does_not_publish_an_excluded_column(cdc, db):
    db.execute("CREATE TABLE events (id INT PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload TEXT)")

    message = cdc.refusal("--outbox-table", "events", "--exclude-column", "events.payload")

    assert f"matches payload of {db.name}.events" in message
