"""Which tables and columns are published, which are masked, and which make the key."""

import re
from itertools import combinations

from relay.cdc.shapes import KeyColumns
from relay.formats.masks import ALGORITHMS
from relay.tools.connector.java_regex import split_list
from relay.tools.connector.translation import Translation

_OLD_NAMES = {"whitelist": "include.list", "blacklist": "exclude.list"}
_NAME = r"[\w-]+"
# Every user may open it, and none of its tables is ever captured.
_ANY_DATABASE = "information_schema"
_MASK = re.compile(r"column\.(mask)\.with\.([0-9]+)\.chars|column\.(truncate)\.to\.([0-9]+)\.chars")
_HASH = re.compile(r"column\.mask\.hash\.(v2\.)?([^.]+)\.with\.salt\.(.+)", re.DOTALL)


def rename_old_lists(work: Translation) -> None:
    for kind in ("database", "table", "column"):
        for old, new in _OLD_NAMES.items():
            if not (value := work.remaining.pop(f"{kind}.{old}", "")):
                continue
            if work.remaining.setdefault(f"{kind}.{new}", value) != value:
                work.refuse(f"{kind}.{old}", f"It differs from {kind}.{new}. Keep the one that is in force.")
            elif not work.is_version_1:
                work.note(f"{kind}.{old}", "It is applied, although Debezium has ignored it since 2.0.")


def home_database(work: Translation) -> str:
    """A database for the URL. The patterns do not depend on it."""
    listed = (each.strip("^$") for each in split_list(work.remaining.get("database.include.list", "")))
    tables = split_list(work.remaining.get("table.include.list", ""))
    of_tables = (found[1] for each in tables if (found := _plain_table(each)))
    return next((each for each in (*listed, *of_tables) if re.fullmatch(_NAME, each)), _ANY_DATABASE)


def translate_tables(work: Translation) -> None:
    databases = work.regexes("database.include.list", before_dot=True)
    if tables := work.regexes("table.include.list"):
        work.add("table", (_within(databases, each) for each in tables))
    else:
        work.add("table", map(_all_tables, databases or ["[^.]+"]))
    if not (tables and all(map(_plain_table, tables))):
        work.note(
            "table.include.list",
            "A wildcard takes neither a table named outbox nor a work table, such as _orders_old. "
            "To keep its topic, name it under table.",
        )
    work.add("exclude-table", map(_all_tables, work.regexes("database.exclude.list", before_dot=True)))
    work.add("exclude-table", (f"/{each}/" for each in work.regexes("table.exclude.list")))


def translate_columns(work: Translation) -> None:
    _guard(work, "column.exclude.list", "exclude-column", "")
    if only := work.regexes("column.include.list"):
        work.add("only-column", (f"/{each}/" for each in only))
        work.note("column.include.list", "The relay stops at a table whose key is not on this list.")
    salts = {}
    for setting in list(work.remaining):
        if mask := _MASK.fullmatch(setting):
            _guard(work, setting, f"{mask[1] or mask[3]}-column", f"={mask[2] or mask[4]}")
        elif (hashed := _HASH.fullmatch(setting)) and hashed[2].upper() in ALGORITHMS:
            salts[hashed[3]] = setting
            _guard(work, setting, "hash-column", f"={'v2' if hashed[1] else 'v1'}:{hashed[2].upper()}")
    if "truncate-column" in work.cdc and work.cdc.keys() & {"mask-column", "hash-column"}:
        work.note(
            "truncate-column", "Where a mask names the column too, Debezium only truncates. The relay masks."
        )
    for setting in salts.values():
        work.note(
            setting, "If the column is part of a key, the relay hashes it in the key too, unlike Debezium."
        )
        if len(salts) > 1:
            work.refuse(setting, "The salts differ, and the relay has one for all columns.")
        else:
            work.note(setting, "Put the salt into RELAY_HASH_SALT, or a file that hash-salt-file names.")


def translate_keys(work: Translation) -> None:
    setting = "message.key.columns"
    # Debezium joins the columns of all entries that match a table, and the relay takes the first.
    keys: dict[str, list[str]] = {}
    for entry in filter(str.strip, work.take(setting).split(";")):
        table, _, columns = entry.strip().rpartition(":")
        if not table or not re.fullmatch(r"\w+(,\w+)*", columns):
            work.refuse(setting, "The relay takes TABLE:COLUMN,COLUMN, with the columns' plain names.")
        elif python := work.regex(setting, table):
            keys.setdefault(python, []).append(columns)
    for table, lists in keys.items():
        work.add("key-columns", work.checked(setting, f"/{table}/:{','.join(lists)}", KeyColumns.parse))
        if not _plain_table(table):
            work.note(setting, "The relay stops at a matching table that lacks one of the columns.")
    if any(_may_overlap(*pair) for pair in combinations(keys, 2)):
        work.refuse(setting, "Two entries may match one table. The relay takes only the first one's columns.")


def _may_overlap(*patterns: str) -> bool:
    """False only if their plain starts differ, or their plain ends. A dot may be any character."""
    if any("|" in each for each in patterns):
        return True
    texts = [each.strip("^$").replace(r"\.", ".").lower() for each in patterns]
    starts = ["".join(re.findall(r"^[\w.]+(?![*+?{])", each)) for each in texts]
    ends = ["".join(re.findall(r"^[\w.]+(?!\\)", each[::-1])) for each in texts]
    return all(a == b or "." in (a, b) for pair in (starts, ends) for a, b in zip(*pair, strict=False))


def _plain_table(pattern: str) -> re.Match[str] | None:
    return re.fullmatch(rf"\^?({_NAME})\\?\.{_NAME}\$?", pattern)


def _all_tables(database: str) -> str:
    return rf"/(?:{database})\..*/" if "|" in database else rf"/{database}\..*/"


def _within(databases: list[str], table: str) -> str:
    """Debezium captures a table only if its database is listed too."""
    if not databases or ((plain := _plain_table(table)) and plain[1] in databases):
        return f"/{table}/"
    return rf"/(?=(?:{'|'.join(databases)})\.)(?:{table})/"


def _guard(work: Translation, setting: str, option: str, argument: str) -> None:
    """The relay would also leave out the columns' namesakes in other tables, which Debezium publishes."""
    for pattern in work.regexes(setting):
        work.add(option, [f"/{pattern}/{argument}"])
        if namesakes := _in_any_table(pattern):
            work.add("include-column", [namesakes])
            work.note(
                setting,
                "include-column publishes columns of the same name in other tables, as Debezium does. "
                "Without it, the relay also guards against a renamed or copied table.",
            )
        else:
            work.refuse(
                setting,
                "It is applied, but the relay also leaves out columns of the same names in other tables. "
                "List those to publish under include-column.",
            )


def _in_any_table(pattern: str) -> str | None:
    """The pattern without its table. None if that takes any column, as it would then take a renamed one."""
    # The column follows the last dot that is no wildcard, if another dot stands for the database's.
    if named := re.fullmatch(r"(?P<head>.*\..*)(\\\.|(?<!\\)\.(?![*+?{]))(?P<column>.+)", pattern):
        head, rest = named["head"], rf".*\.(?:{named['column']})"
    else:
        head, _, column = pattern.partition(".*")
        rest = f".*(?:{column or '.*'})"
    try:
        # Both halves compile only if the cut is outside any brackets.
        re.compile(head)
        takes_any = re.fullmatch(rest, "database.table.column")
    except re.error:
        return None
    has_branches = "|" in re.sub(r"\([^()]*\)", "", pattern)
    if takes_any or has_branches:
        return None
    return f"*.{named['column']}" if named and re.fullmatch(r"\w+", named["column"]) else f"/{rest}/"
