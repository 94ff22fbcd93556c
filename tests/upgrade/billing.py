"""A user's handler, written from the first release's manual. Both releases run it."""

from sqlalchemy import text

from relay import inbox
from relay.sink import BadRecord


def handle(events, connection):
    refused = connection.scalars(text("SELECT label FROM refused")).all()
    for event in events:
        label = event.json()["label"]
        if label in refused:
            raise BadRecord("It is refused.")
        if inbox.claim(connection, "billing", event.id):
            row = {"aggregate": event.aggregate_id, "label": label}
            connection.execute(
                text("INSERT INTO journal (aggregate, label) VALUES (:aggregate, :label)"), row
            )
