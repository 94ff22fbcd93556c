import json
import sys
import textwrap
from collections.abc import Iterator, Mapping

import click

from relay.cli.wiring.config_file import UNFINISHED_KEY
from relay.cli.wiring.options import file_name
from relay.cli.wiring.record_options import own_options
from relay.core.errors import FINDINGS_EXIT_CODE
from relay.core.redact import printable
from relay.tools.connector.files import read_connector, read_offset, read_properties
from relay.tools.connector.run import translate
from relay.tools.connector.translation import Translation, Value

own = own_options("import-debezium")
_WIDTH = 110


@click.command("import-debezium")
@click.argument("connector", type=file_name, metavar="CONNECTOR.json")
@own(
    "--worker", type=file_name, metavar="FILE", help="The Connect worker's properties: converters and Kafka."
)
@own(
    "--offsets", type=file_name, metavar="FILE", help="The stopped connector's offsets, to go on from there."
)
def command(connector: str, worker: str | None, offsets: str | None) -> int:
    """Print the relay.toml that does what a Debezium MySQL connector does.

    It takes the JSON that is posted to Kafka Connect, its bare config, or a .properties file. It names each
    setting that the relay cannot honour, and exits with 4 if one would change the data topics.

    \b
    relay import-debezium shop.json --worker connect-distributed.properties > relay.toml
    relay cdc --config relay.toml
    """
    work = translate(read_connector(connector), read_properties(worker) if worker else {})
    if offsets:
        work.cdc |= {"snapshot": "never", "start-at": read_offset(offsets, str(work.cdc["topic-prefix"]))}
    remarks = [*_remarks("Note", work.notes), *_remarks("NOT HONOURED", work.refusals)]
    click.echo("\n".join([*_toml(work), "", *(f"# {line}" for line in remarks)]))
    if not sys.stdout.isatty():
        click.echo("\n".join(remarks), err=True)
    return FINDINGS_EXIT_CODE if work.refusals else 0


def _remarks(kind: str, remarks: Mapping[str, list[str]]) -> Iterator[str]:
    for text, settings in remarks.items():
        line = printable(f"{kind}: {', '.join(settings)}: {text}")
        yield from textwrap.wrap(
            line, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )


def _toml(work: Translation) -> Iterator[str]:
    yield from (_entry(*each) for each in work.kafka.items())
    yield "\n[cdc]" if work.kafka else "[cdc]"
    if work.refusals:
        yield "# No command runs with this key. Remove it once you have dealt with each of these settings."
        yield _entry(UNFINISHED_KEY, [printable(name) for names in work.refusals.values() for name in names])
    yield from (_entry(*each) for each in work.cdc.items())


def _entry(key: str, value: Value) -> str:
    if not isinstance(value, list):
        return f"{key} = {_scalar(value)}"
    # A route may be meant twice.
    items = [_scalar(each) for each in (value if key == "route" else dict.fromkeys(value))]
    line = f"{key} = [{', '.join(items)}]"
    return (
        line if len(line) <= _WIDTH else "".join([f"{key} = [\n", *(f"    {each},\n" for each in items), "]"])
    )


def _scalar(value: str | int | bool) -> str:
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
