"""The names that a relay uses in Kafka. All start with `relay.`, so one prefixed ACL covers them."""

import re

from relay.core.errors import BadInput

LONGEST_TOPIC = 249
_LONGEST_NAME = 200


def is_legal_topic(text: str) -> bool:
    return text not in (".", "..") and bool(re.fullmatch(rf"[A-Za-z0-9._-]{{1,{LONGEST_TOPIC}}}", text))


def check_topic_name(topic: str) -> None:
    if not is_legal_topic(topic):
        raise BadInput(
            f"{topic!r} cannot be a topic's name. "
            "Use at most 249 letters, digits, dots, dashes and underscores."
        )


def is_reserved_topic(topic: str) -> bool:
    """Whether it belongs to Kafka or to a relay, so that a stray record would damage it."""
    return topic.startswith(("relay.", "__"))


def relay_name(given: str | None, kind: str, database: str) -> str:
    if given is None:
        escaped = re.sub(r"[^A-Za-z0-9_]", lambda match: "-" + match[0].encode().hex(), database)
        given = f"{kind}-{escaped}"
    if not is_legal_topic(given) or len(given) > _LONGEST_NAME:
        raise BadInput(
            f"{given!r} cannot be a relay's name. "
            f"Give --name at most {_LONGEST_NAME} letters, digits, dots, dashes and underscores."
        )
    return given


def client_name(name: str) -> str:
    """The relay's consumer group and its transactional id."""
    return f"relay.{name}"


def position_topic(name: str) -> str:
    return f"relay.{name}.position"
