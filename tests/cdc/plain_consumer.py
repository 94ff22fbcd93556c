"""A consumer that knows nothing of generations, and that checks every before image."""

import json
from collections import Counter


def catch_up(cdc):
    """Waits until a running relay has published all that is committed. It needs the table `marks`."""
    cdc.db.execute("INSERT INTO marks VALUES ()")
    cdc.topics.wait_for(cdc.topic("marks"), cdc.db.scalar("SELECT COUNT(*) FROM marks"), timeout=300)


def start_live(cdc, *options):
    """Returns the relay once every snapshot is whole, and it has a read view from after them."""
    cdc.db.execute("CREATE TABLE marks (id INT AUTO_INCREMENT PRIMARY KEY)")
    relay = cdc.start(*options)
    cdc.wait_until_whole("marks")
    for table in cdc.generations():
        cdc.wait_until_whole(table)
    return relay


def renewed(cdc):
    """The tables that have had a second snapshot, or wait for one."""
    numbers = {}
    for record in cdc.topics.read(cdc.schema_topic):
        if record.key.startswith(b"table "):
            each = json.loads(record.value)
            numbers.setdefault(each["table"], set()).add((each["number"], each.get("stale")))
    return {table for table, seen in numbers.items() if len(seen) > 1}


def fold(changes):
    rows, keyless, tombstones = {}, Counter(), Counter()
    for change in changes:
        key = change.key and _text(change.key)
        if change.value is None:
            assert key not in rows
            tombstones[key] -= 1
            continue
        before, after = change.value["before"], change.value["after"]
        if key is None:
            keyless.subtract([_text(before)] if before else [])
            keyless.update([_text(after)] if after else [])
            continue
        assert before == rows.pop(key, None), change
        tombstones[key] += after is None
        if after:
            rows[key] = after
    assert not any(tombstones.values())
    assert not -keyless
    return sorted([*map(_text, rows.values()), *keyless.elements()])


def assert_exact(cdc, *tables, without=()):
    for table in tables:
        rows = ({name: row[name] for name in row if name not in without} for row in cdc.select(table))
        assert fold(cdc.changes(table)) == sorted(map(_text, rows)), table


def _text(row):
    return json.dumps(row, sort_keys=True)
