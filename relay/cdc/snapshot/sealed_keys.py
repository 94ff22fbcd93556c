"""Encrypts a snapshot's cursor where the table's key is hashed, since the position is stored in Kafka."""

import hashlib
from base64 import urlsafe_b64encode
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from relay.model.generation import Generation
from relay.model.schema import TableSchema

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


def has_hashed_key(generation: Generation, schema: TableSchema | None) -> bool:
    return schema is not None and any(part.name in generation.masks for part in schema.key)


def seal(key: list[Any], salt: str) -> list[Any]:
    return [_cipher(salt).encrypt(orjson.dumps(key)).decode()]


def unseal(sealed: list[Any], salt: str) -> list[Any] | None:
    """None if it is damaged. The snapshot then starts over, which only repeats rows."""
    from cryptography.fernet import InvalidToken

    try:
        key: list[Any] = orjson.loads(_cipher(salt).decrypt(sealed[0]))
    except (InvalidToken, LookupError, TypeError, ValueError):
        return None
    return key


@lru_cache(maxsize=1)
def _cipher(salt: str) -> "Fernet":
    from cryptography.fernet import Fernet

    key = hashlib.scrypt(salt.encode(), salt=b"outbox-relay cursor", n=1 << 13, r=8, p=2, dklen=32)
    return Fernet(urlsafe_b64encode(key))
