import re

from relay.outbox import names

INSERT = "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES ('a', 'b', 'c', %s)"


def definitions(db):
    """What MySQL holds for each of our tables, less the counter and the marks that an ALTER adds."""
    noise = r" AUTO_INCREMENT=\d+| CHARACTER SET utf8mb4|_utf8mb[34]|_ascii"
    return {
        name: re.sub(noise, "", db.query(f"SHOW CREATE TABLE {name}")[0][1])
        for name in names.TABLE_NAMES.intersection(db.column("SHOW TABLES"))
    }
