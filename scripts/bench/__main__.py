import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from scripts import release
from scripts.bench import figures, report, tuning
from scripts.bench.arena import Arena, Earlier
from scripts.bench.scenarios import SCENARIOS
from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import ROOT
from scripts.servers.stack import DEFAULT_DIRECTORY, start_together

ROWS = click.IntRange(1000)
REPEATS = click.IntRange(1)


class Size(NamedTuple):
    rows: int
    repeats: int


def _matching(pattern: str) -> list[str]:
    names = [name for name in SCENARIOS if fnmatchcase(name, pattern) or name.startswith(f"{pattern}.")]
    if not names:
        raise click.UsageError(f"No scenario matches {pattern!r}. --list shows them.")
    return names


def _select(choices: tuple[str, ...], skipped: tuple[str, ...], usual: Size) -> dict[str, Size]:
    """Each scenario's size, in the order given. The first choice that matches a scenario decides."""
    sizes: dict[str, Size] = {}
    for choice in choices or ("*",):
        pattern, _, size = choice.partition("=")
        rows, _, repeats = size.partition("x")
        for name in _matching(pattern):
            sizes.setdefault(name, Size(ROWS(rows or usual.rows), REPEATS(repeats or usual.repeats)))
    left_out = {name for pattern in skipped for name in _matching(pattern)}
    return {name: size for name, size in sizes.items() if name not in left_out}


def _machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores and {memory:.0f} GiB ({system})"


@contextmanager
def _arena(servers: Path | None, rows: int, repeats: int) -> Iterator[Arena]:
    DEFAULT_DIRECTORY.mkdir(exist_ok=True)
    with ExitStack() as exits:
        # Not in /tmp, which may be in memory.
        directory = Path(
            exits.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=DEFAULT_DIRECTORY))
        )
        mysql = MySQL((servers or directory) / "mysql", options=tuning.MYSQL)
        kafka = Kafka((servers or directory) / "kafka", throwaway=False)
        if not servers:
            exits.push(mysql)
            exits.push(kafka)
        start_together(mysql, kafka)
        yield exits.enter_context(closing(Arena(directory, mysql, kafka, rows, repeats)))


def _run(arena: Arena, sizes: dict[str, Size], results_file: Path) -> list[str]:
    """Save each scenario as it ends, beside those of earlier runs. Returns the names that failed."""
    failed = []
    for name, size in sizes.items():
        arena.rows, arena.repeats = size
        click.echo(f"{name} ...")
        started = time.monotonic()
        try:
            measured = SCENARIOS[name](arena)
        except Exception as error:  # The other scenarios of a long run are still worth having.
            click.echo(f"  failed: {type(error).__name__}: {error}", err=True)
            failed.append(name)
            continue
        for figure in measured:
            figure.machine = _machine()
            click.echo("  " + " | ".join(cell for cell in report.cells(figure) if cell))
        results = figures.load(results_file) | {name: measured}
        figures.save(results_file, {known: results[known] for known in SCENARIOS if known in results})
        click.echo(f"  took {time.monotonic() - started:.0f} s")
    return failed


@click.command(context_settings={"show_default": True})
@click.argument("patterns", nargs=-1)
@click.option("--skip", multiple=True, metavar="PATTERN", help="Leave these scenarios out.")
@click.option("--rows", type=ROWS, default=1_000_000, help="The usual size of a scenario.")
@click.option("--repeats", type=REPEATS, default=1, help="Runs of each side; shows the spread.")
@click.option("--results", type=Path, default=DEFAULT_DIRECTORY / "benchmark.json", help="Added to, as JSON.")
@click.option(
    "--servers", type=Path, help="Use the servers running in this directory, untuned, for debugging."
)
@click.option("--against", metavar="COMMIT", help="Measure rates beside that commit, in the peers' place.")
@click.option("--list", "only_list", is_flag=True, help="Print the scenarios' names.")
@click.option("--write-docs", is_flag=True, help="Run nothing; put the saved results in docs/benchmark.md.")
def main(
    patterns: tuple[str, ...],
    skip: tuple[str, ...],
    rows: int,
    repeats: int,
    results: Path,
    servers: Path | None,
    against: str | None,
    only_list: bool,
    write_docs: bool,
) -> None:
    """Measure the relay beside its peers.

    PATTERNS are names, their leading parts, or globs. PATTERN=N gives those a size of their own,
    and PATTERN=Nx3 or PATTERN=x3 their own repeats.
    """
    sizes = _select(patterns, skip, Size(rows, repeats))
    if against:
        # Apart from the figures that go into the docs.
        results = results.with_stem(f"{results.stem}-against-commit")
    saved = figures.load(results)
    if only_list:
        click.echo("\n".join(sizes))
    elif write_docs:
        if not saved:
            raise click.UsageError(f"{results} has no results. Run the benchmark first.")
        report.update_page(ROOT / "docs" / "benchmark.md", saved)
    else:
        earlier = Earlier(against, release.install(against)) if against else None
        with _arena(servers, rows, repeats) as arena:
            arena.earlier = earlier
            failed = _run(arena, sizes, results)
        saved = figures.load(results)
        if finished := {name: saved[name] for name in sizes if name not in failed}:
            click.echo(f"\n{report.markdown(finished)}\nSaved in {results}")
        if failed:
            sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(prog_name="python -m scripts.bench")
