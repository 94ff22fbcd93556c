"""What a user might give to --transform."""

from datetime import timedelta


def coarsen(table, row):
    assert table.endswith(".visits")
    if row["note"] == "drop":
        return None
    if row["note"].startswith("CLEAR fail"):
        raise ValueError(row["note"])
    row["doc"].pop("name", None)
    return row | {"note": "", "price": row["price"] * 2, "at": row["at"] + timedelta(days=1), "raw": b"\xff"}


def needs_owner(_table, row):
    return row | {"note": row["note"][: row["owner"] - 1]}
