"""Reads a connector's settings, and its offset, from the files that people keep them in."""

import json
import re
from typing import Any

from relay.core.errors import BadInput
from relay.core.files import read_text
from relay.kafka.properties import entries

_MYSQL_CLASSES = ("io.debezium.connector.mysql.MySqlConnector", "MySqlConnector", "MySql")


def read_connector(path: str) -> dict[str, str]:
    """From what is posted to Connect or read back from it, from the bare config, or from properties."""
    if path.lower().endswith(".properties"):
        settings = read_properties(path)
    else:
        document = _read_json(path)
        config = document.get("config", document)
        if not isinstance(config, dict):
            raise BadInput(f'{path}: "config" is not an object. Give the JSON that you post to Connect.')
        name = {"name": document["name"]} if isinstance(document.get("name"), str) else {}
        # Connect reads a null as a setting that is not given.
        settings = {key: _text(value, path) for key, value in (config | name).items() if value is not None}
    if settings.get("connector.class") not in _MYSQL_CLASSES:
        raise BadInput(f"{path} does not have connector.class={_MYSQL_CLASSES[0]}. Give a MySQL connector.")
    if re.search("[\ud800-\udfff]", "".join([*settings, *settings.values()])):
        raise BadInput(f"{path} has a \\u escape that is only half of a character. Correct it.")
    return settings


def read_properties(path: str) -> dict[str, str]:
    settings = {}
    for line, name, value in entries(path):
        # The line is never shown, because it may be the rest of a password.
        if not re.fullmatch(r"[\w-]+\.[^\s\"']+|[a-z_]+", name) or name in ("username", "password"):
            raise BadInput(
                f"{path}, line {line}: this is not a setting. Write each as name=value, "
                "and end a line that goes on with a backslash."
            )
        if name.endswith((".class", ".converter")) and value.startswith(("'", '"')):
            raise BadInput(f"{path}, line {line}: quotes would be part of each value. Remove them.")
        settings[name] = value
    if not settings:
        raise BadInput(f"{path} holds no settings. Give a file with lines of name=value.")
    return settings


def read_offset(path: str, prefix: str) -> str:
    """The FILE:OFFSET in Connect's answer to GET /connectors/NAME/offsets."""
    try:
        [offset] = (
            each["offset"] for each in _read_json(path)["offsets"] if each["partition"]["server"] == prefix
        )
        place = f"{offset['file']}:{int(offset['pos'])}"
    except (KeyError, TypeError, ValueError):
        raise BadInput(
            f"{path} holds no offset for the topic prefix {prefix}. "
            "Stop the connector, and save Connect's answer to GET /connectors/NAME/offsets."
        ) from None
    in_snapshot = offset.get("snapshot") not in (None, False, "false") and not offset.get(
        "snapshot_completed"
    )
    if in_snapshot or offset.get("incremental_snapshot_collections"):
        raise BadInput(
            f"{path}: the connector stopped within a snapshot, so its topics lack rows. "
            "Let it finish and publish one more change, or leave out --offsets for a new snapshot."
        )
    return place


def _read_json(path: str) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path), parse_float=str)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{path} is not JSON: {error}. Give plain JSON, or a file whose name ends in .properties."
        ) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} has a value that is too deep or too long for a setting.") from None
    if not isinstance(document, dict):
        raise BadInput(f"{path} does not hold one JSON object. Give one connector at a time.")
    return document


def _text(value: object, path: str) -> str:
    if isinstance(value, dict | list):
        raise BadInput(
            f"{path} has a list or an object as a setting's value. Give one connector, with texts."
        )
    return value.strip() if isinstance(value, str) else json.dumps(value)
