"""What is done to a column's values before they are published."""

from dataclasses import dataclass
from typing import Literal

from relay.core.stored import Count


@dataclass(frozen=True, slots=True)
class Mask:
    kind: Literal["mask", "truncate", "hash"]
    # The number of stars, or of the characters that stay.
    length: Count = 0
    # Debezium's v1 and v2 are plain salted hashes, cut to the column's length.
    method: Literal["", "hmac", "v1", "v2"] = ""
    algorithm: str = ""
    # Tells one salt from another.
    salt_digest: str = ""

    @property
    def argument(self) -> str:
        return f"{self.method}:{self.algorithm}" if self.kind == "hash" else str(self.length)
