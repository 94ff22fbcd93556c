"""Folds a topic as a plain consumer would: it reads no header and no schema topic."""

import json
from collections import Counter


def fold(records, columns):
    """Returns the rows with the time at which each was published, and the changes that did not fit."""

    def image(row):
        return row and tuple(row[column] for column in columns)

    keyed, keyless, misfits = {}, Counter(), []
    for record in records:
        if record.value is None:
            keyed.pop(record.key, None)
            continue
        change = json.loads(record.value)
        after = image(change["after"])
        if record.key is None:
            keyless[after] += 1
            keyless[image(change["before"])] -= 1
            continue
        held, _ = keyed.pop(record.key, (None, None))
        # A repair's delete has only the key in its before image.
        is_from_binlog = change["op"] != "r" and change["source"]["server_id"]
        if is_from_binlog and image(change["before"]) != held:
            misfits.append(change)
        if after:
            keyed[record.key] = (after, change["ts_ms"])
    del keyless[None]
    misfits += (-keyless).elements()
    return [*keyed.values(), *((row, 0) for row in keyless.elements())], misfits


def faults(records, columns, rows, *, may_be_read_again):
    """How the fold differs from the source's `rows`, by kind."""
    folded, misfits = fold(records, columns)
    changes = (json.loads(record.value) for record in records if record.value)
    reread = [change for change in changes if change["op"] == "r"]
    wanted, found = Counter(rows), Counter(row for row, _ in folded)
    extra = found - wanted
    if not may_be_read_again:
        unexpected = {"extra": list(extra.elements()), "misfit": misfits, "republished": reread}
    else:
        # A snapshot stands in for changes that were never published, and does not name the rows that went.
        last_read = max((change["ts_ms"] for change in reread), default=-1)
        unexpected = {
            "extra": [row for row, published in folded if row in extra and published > last_read],
            "misfit": [] if reread else misfits,
        }
    return {"missing": list((wanted - found).elements()), **unexpected}
