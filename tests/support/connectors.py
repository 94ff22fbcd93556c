"""Turns a Debezium connector into a relay's file, as a user would."""

import json


def import_connector(relay, directory, connector, *more):
    """The arguments that make `relay cdc` do what the connector does. Its secrets go into the variables."""
    (directory / "connector.json").write_text(json.dumps(connector))
    (directory / "relay.toml").write_text(
        relay.ok("import-debezium", directory / "connector.json", *more).stdout
    )
    relay.env["RELAY_DB_PASSWORD"] = connector["database.password"]
    for name in connector:
        if salt := name.partition(".with.salt.")[2]:
            relay.env["RELAY_HASH_SALT"] = salt
    return "cdc", "--config", directory / "relay.toml"
