"""What --config gives each command. The commands are parsed, and not run."""

import os

import click
import pytest

from relay.cli.main import relay
from relay.core import advice
from relay.core.errors import BadInput

FILE = """
brokers = "kafka:9092"
db = "mysql://relay@primary/shop"
exclude-column = ["users.password"]

[cdc]
name = "shop"
table = ["orders", "users"]
exclude-column = "cards.pin"
chunk-rows = 500
truncate-records = true
db-password-file = "secrets/mysql"

[sink]
db = "mysql://sink@replica/mirror"
topic = ["cdc.shop.*"]
group = "mirror"

[topics.create]
config = ["retention.ms=1000"]
"""


def leaves(command=relay, path=()):
    if not isinstance(command, click.Group):
        yield path
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from leaves(command.get_command(context, name), (*path, name))


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(advice, "_given", advice._Invocation())
    for name in [each for each in os.environ if each.startswith("RELAY_")]:
        monkeypatch.delenv(name)
    (tmp_path / "etc").mkdir()

    def parse(words, *more, text=FILE, config=("--config", "etc/relay.toml"), **variables):
        (tmp_path / "etc/relay.toml").write_bytes(text.encode())
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        context = click.Context(relay, info_name="relay")
        *groups, last = words.split()
        for name in groups:
            context = click.Context(context.command.get_command(context, name), context, name)
        return context.command.get_command(context, last).make_context(last, [*config, *more], context).params

    return parse


def picked(values, *names):
    return [values[name] for name in names]


def test_every_command_reads_the_file(parse):
    for path in leaves():
        with pytest.raises(BadInput, match="unknown key broker"):
            parse(" ".join(path), text="broker = 'a:1'")


@pytest.mark.parametrize("command", ["cdc", "doctor cdc"])
@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_command_takes_its_table_and_the_top_of_the_file(parse, command, text):
    values = parse(command, text=text)

    names = ("brokers", "name", "table", "chunk_rows", "truncate_records", "database_password_file")
    assert picked(values, *names) == [
        "kafka:9092",
        "shop",
        ("orders", "users"),
        500,
        True,
        "etc/secrets/mysql",
    ]


def test_options_beat_variables_and_variables_beat_the_file(parse):
    variables = {"RELAY_NAME": "v", "RELAY_CHUNK_ROWS": "7", "RELAY_TRUNCATE_RECORDS": "0"}

    values = parse("cdc", "--name", "o", "--table", "t", RELAY_DB_PASSWORD="pw", **variables)

    names = ("name", "table", "chunk_rows", "truncate_records", "database_password_file")
    assert picked(values, *names) == ["o", ("t",), 7, False, None]


def test_exclusions_add_up_through_every_layer(parse):
    values = parse("cdc", "--exclude-column", "a.option", RELAY_EXCLUDE_COLUMN="a.variable")

    assert values["exclude_column"] == ("users.password", "cards.pin", "a.variable", "a.option")


def test_blank_variable_does_not_lift_the_files_lists(parse):
    text = FILE.replace("[cdc]", "[cdc]\nonly-column = ['users.id']")

    values = parse("cdc", text=text, RELAY_ONLY_COLUMN=" ", RELAY_TABLE="\n")

    assert (values["only_column"], values["table"]) == (("users.id",), ("orders", "users"))


def test_variable_can_name_the_file(parse):
    assert parse("cdc", config=(), RELAY_CONFIG="etc/relay.toml")["name"] == "shop"


def test_source_at_the_top_never_becomes_a_sinks_target(parse):
    with pytest.raises(click.MissingParameter):
        parse("sink", text="db = 'mysql://relay@primary/shop'\n[sink]\ntopic = 't'")


def test_companions_share_the_connection_but_not_what_would_widen_their_work(parse):
    assert picked(parse("resnapshot"), "name", "patterns") == ["shop", ()]
    discard = parse("dead-letters discard")
    assert picked(discard, "database_url", "group", "patterns") == ["mysql://sink@replica/mirror", None, ()]
    assert parse("consume", "t", text="name = 'a'\ngroup = 'mirror'")["group"] is None


def test_topics_take_both_a_file_and_settings(parse):
    assert picked(parse("topics create", "t"), "brokers", "config") == [
        "kafka:9092",
        (("retention.ms", "1000"),),
    ]
    values = parse("topics alter", "t", "--config", "a=b.toml", "--config", "c=1")
    assert picked(values, "brokers", "config") == ["kafka:9092", (("a", "b.toml"), ("c", "1"))]
    with pytest.raises(click.BadParameter, match="name=value"):
        parse("topics alter", "t", "--config", "retention.ms")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[cdc]\nexclude_columns = 'a.b'",
            "[cdc] has the unknown key exclude_columns. The nearest is exclude-column.",
        ),
        ("[sink]\nexclude-column = 'a.b'", "[sink] has the unknown key exclude-column. Move it under [cdc]"),
        ("[CDC]\nname = 'a'", "The nearest is [cdc]."),
        ("[[cdc]]\nname = 'a'", "The nearest is [cdc]."),
        ("[topics.creat]\npartitions = 1", "The nearest is [topics.create]."),
        ("[cdc]\nsnapshot = 'nevr'", "The nearest is never."),
        ("[cdc]\nchunk-rows = 0", "etc/relay.toml: cdc.chunk-rows has a bad value: 0 is not in the range"),
        ("[cdc]\nchunk-rows = 1.5", "cdc.chunk-rows has a bad value"),
        ("[cdc]\ndrain = 'no'", "cdc.drain is a switch"),
        ("[cdc]\nname = ['a']", "cdc.name takes one value"),
        ("[cdc]\nname = true", "cdc.name takes a text"),
        ("[cdc]\ntable = [['a']]", "cdc.table takes a text"),
        ("[cdc]\nname = a", "line 2"),
        ("a = " + "[" * 5000, "too deep"),
        ("[cdc]\ndb-password = 'hunter2'", "The nearest is db-password-file."),
        ("db = 'mysql://relay:hunter2@primary/shop'", "db holds a secret"),
        ("kafka-property = ['sasl.password=hunter2']", "kafka-property holds a secret"),
    ],
    ids=lambda each: each[:40],
)
def test_fault_in_the_file_is_named(parse, text, message):
    with pytest.raises(BadInput) as caught:
        parse("cdc", "--db", "mysql://a@b/c", text=text)

    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_printed_command_names_the_file_and_adds_only_what_it_lacks(parse):
    parse("cdc", "--drain")

    assert advice.doctor() == "`relay doctor cdc --config etc/relay.toml --drain`"
    assert advice.again_line(table=["t"]) == (
        "relay cdc --config etc/relay.toml --drain --table orders --table users --table t"
    )
    assert "--config" not in advice.again_line(truncate_records=None)
    assert advice.command_line("skip") == "relay skip --name shop --brokers kafka:9092"
