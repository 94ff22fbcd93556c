"""Finds the privileges that a user lacks, without trying to use them."""

import re
from collections.abc import Iterator, Mapping

from relay.core.checks import Check, fault, ok
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

_NAME = r"(\*|`(?:[^`]|``)*`)"
_LINE = re.compile(rf"(GRANT|REVOKE) (.+?) ON {_NAME}\.{_NAME} (?:TO|FROM) ")


def check_grants(session: Session, database: str, needs: Mapping[str | None, str]) -> Iterator[Check]:
    """`needs` has the privileges for each table, or under None for the whole database."""
    user = current_account(session)
    if statements := _missing(session, database, needs):
        yield fault("grants", f"{user} lacks privileges.", statements)
    else:
        yield ok("grants", f"{user} has what it needs.")


def check_optional_grants(
    session: Session, database: str, needs: Mapping[str | None, str], loss: str
) -> Iterator[Check]:
    """Only warns. `loss` is a sentence that says what does not work without them."""
    if statements := _missing(session, database, needs):
        yield fault("grants", loss, statements, fatal=False)


def _missing(session: Session, database: str, needs: Mapping[str | None, str]) -> str:
    user = current_account(session)
    # In this form it includes what the active roles give.
    lines = [match.groups() for (line,) in session.rows("SHOW GRANTS") if (match := _LINE.match(line))]
    statements = []
    for table, privileges in needs.items():
        if missing := [each for each in privileges.split(", ") if not _has(lines, each, database, table)]:
            place = quote(database, table) if table else f"{quote(database)}.*"
            statements.append(f"GRANT {', '.join(missing)} ON {place} TO {user};")
    return "\n".join(statements)


def _has(lines: list[tuple[str, ...]], privilege: str, database: str, table: str | None) -> bool:
    held = False
    # A REVOKE line takes one database out of a global grant, which is listed before it.
    for verb, privileges, databases, tables in lines:
        covers = _covers(databases, database) and (tables == "*" or tables == quote(table or ""))
        if covers and {privilege, "ALL PRIVILEGES"} & set(privileges.split(", ")):
            if verb == "GRANT" and databases != "*":
                return True
            held = verb == "GRANT"
    return held


def _covers(pattern: str, database: str) -> bool:
    wildcards = {"%": ".*", "_": "."}
    parts = re.findall(r"\\.|.", pattern)
    expression = "".join(wildcards.get(part) or re.escape(part[-1]) for part in parts)
    return pattern in ("*", quote(database)) or bool(re.fullmatch(expression, quote(database)))
