from pymysql.constants import CLIENT

from relay.outbox import migrate
from tests.migrate.support import definitions


def test_command_creates_then_resizes_with_the_documented_grants(db, relay):
    url = db.user(f"CREATE, ALTER, SELECT, INSERT, UPDATE, DELETE ON {db.name}.*")

    first = relay.ok("migrate", "--db", url)
    second = relay.ok("migrate", env={"RELAY_DB": url, "RELAY_MAX_EVENT_BYTES": "2000000"})

    assert first.output.startswith("Created the outbox tables")
    assert second.output.endswith("up to date (version 0001). Events may now have up to 2,000,000 bytes.\n")


def test_printed_sql_does_what_the_command_does_and_may_be_repeated(make_db, relay):
    by_hand, reference = make_db("hand"), make_db("reference")
    migrate.migrate(reference.engine, max_event_bytes=4000)

    script = relay.ok("migrate", "--db", by_hand.url, "--sql", "--max-event-bytes", "4000").stdout

    assert definitions(by_hand) == {}
    with by_hand.connect(client_flag=CLIENT.MULTI_STATEMENTS).cursor() as cursor:
        cursor.execute(script + script)
    assert definitions(by_hand) == definitions(reference)
    assert migrate.migrate(by_hand.engine).action == "unchanged"


def test_bad_input_gets_one_line_without_the_password(db, relay):
    reader = db.user(f"SELECT ON {db.name}.*")
    cases = {
        "Give --db": [],
        "needs CREATE": ["--db", reader],
        "Check the user and the password": ["--db", reader.replace("user-secret", "user-secret2")],
        "Choose one from": ["--db", db.url, "--max-event-bytes", "0"],
    }
    running = {fix: relay.start("migrate", *arguments) for fix, arguments in cases.items()}

    for fix, process in running.items():
        result = process.wait()
        assert result.code != 0
        [line] = result.output.splitlines()
        assert fix in line
        assert "secret" not in line
    assert definitions(db) == {}
