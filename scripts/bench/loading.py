"""Makes rows inside MySQL, which is far quicker than sending them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from scripts.bench.arena import Arena

TRANSACTION_ROWS = 1000


def run(arena: Arena, database: str, statements: Iterable[str], *, binlog: bool = True) -> None:
    """Each statement is a transaction."""
    with arena.mysql.connect(database) as connection:
        connection.query(f"SET sql_log_bin = {binlog:d}")
        for statement in statements:
            connection.query(statement)


def run_in_parallel(arena: Arena, database: str, statements: Iterable[str], *, binlog: bool = True) -> None:
    """The first and the last keep their places. Each half of the rest runs in order on its own."""
    every = list(statements)
    between = every[1:-1]
    halves = (between[: len(between) // 2], between[len(between) // 2 :])
    run(arena, database, every[:1], binlog=binlog)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda half: run(arena, database, half, binlog=binlog), halves))
    run(arena, database, every[1:][-1:], binlog=binlog)


def create_database(arena: Arena, name: str) -> str:
    arena.mysql.query(f"CREATE DATABASE {name}")
    values = ",".join(f"({number})" for number in range(TRANSACTION_ROWS))
    run(arena, name, ["CREATE TABLE steps (step INT PRIMARY KEY)", f"INSERT INTO steps VALUES {values}"])
    return name


def ranges(count: int, size: int = TRANSACTION_ROWS) -> Iterator[tuple[int, int]]:
    """1 to `count`, as inclusive ranges."""
    return ((first, min(first + size - 1, count)) for first in range(1, count + 1, size))


def numbers(first: int, last: int) -> str:
    """A derived table with one column, `n`. At most TRANSACTION_ROWS long."""
    return f"(SELECT {first} + step AS n FROM steps WHERE step <= {last - first} ORDER BY step) AS numbers"
