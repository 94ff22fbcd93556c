"""What the position holds of a run of gh-ost or pt-online-schema-change, which may outlast a relay."""

from dataclasses import dataclass
from typing import Literal

from relay.model.schema import TableName

Tool = Literal["gh-ost", "pt-online-schema-change"]


@dataclass(frozen=True)
class OnlineChange:
    tool: Tool
    table: TableName
    copy: TableName
    # The table's generation when the copy was created.
    generation: int
    # The statement that the tool ran on the empty copy, and the mode of its session.
    alter: str | None = None
    sql_mode: int = 0
    # For pt-online-schema-change: the events of its triggers, then ANALYZE, and the triggers' names.
    marks: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    # All that is left is the search for dates that the copy has zeroed.
    is_swapped: bool = False
