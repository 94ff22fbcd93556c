"""Tables that the application's own tools create, and those tools' view of ours."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy.dialects import mysql

from relay.core.errors import Stop
from relay.outbox import autogenerate, migrate, names, table
from tests.migrate.support import INSERT, definitions

CONVENTION = {"ck": "ck_%(table_name)s_%(constraint_name)s", "uq": "uq_%(table_name)s_%(column_0_name)s"}


def changes(db, metadata, **options):
    with db.engine.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)


@pytest.mark.parametrize("hook", ["include_name", "include_object"])
def test_filter_keeps_autogenerate_from_dropping_our_tables_only(db, hook):
    migrate.migrate(db.engine)
    db.execute("CREATE TABLE outbox_of_theirs (id INT PRIMARY KEY)")

    found = changes(db, sa.MetaData(), **{hook: getattr(autogenerate, hook)})

    assert [(action, subject.name) for action, subject in found] == [("remove_table", "outbox_of_theirs")]


def test_tables_from_the_applications_own_revision_are_ours_and_are_adopted(make_db):
    db, reference = make_db("app"), make_db("reference")
    migrate.migrate(reference.engine, max_event_bytes=7000)
    metadata = sa.MetaData(naming_convention=CONVENTION)
    table.add_tables(metadata, max_event_bytes=7000)
    with db.engine.begin() as connection:
        context = MigrationContext.configure(connection, opts={"target_metadata": metadata})
        code = render_python_code(
            produce_migrations(context, metadata).upgrade_ops, migration_context=context
        )
        exec(f"if True:\n    {code}", {"op": Operations(context), "sa": sa, "mysql": mysql})
    db.execute(INSERT, ("kept",))

    assert definitions(db) == definitions(reference)
    assert migrate.migrate(db.engine) == migrate.MigrationResult("adopted", names.SCHEMA_VERSION, 7000, False)
    assert db.column("SELECT payload FROM outbox") == [b"kept"]
    assert changes(db, metadata) == []


def test_missing_check_is_added_once_the_rows_allow_it(db):
    table.metadata.create_all(db.engine)
    whole = definitions(db)
    db.execute("ALTER TABLE outbox DROP CHECK outbox_size_limit")
    db.execute(INSERT, ("x" * 1_000_000,))
    with pytest.raises(Stop, match="outbox_size_limit"):
        migrate.migrate(db.engine)
    db.execute("DELETE FROM outbox")

    migrate.migrate(db.engine)

    assert definitions(db) == whole


@pytest.mark.parametrize(
    ("ours", "theirs", "complaint"),
    [
        ("topic VARCHAR(249),", "topic VARCHAR(100),", r"`topic` is varchar\(100\), not varchar\(249\)"),
        ("payload LONGBLOB", "payload JSON", "`payload` is json, not longblob"),
        ("created_at", "made_at", "no column `created_at`"),
        (" DEFAULT (UUID())", "", "`event_id` has no default"),
        (" AUTO_INCREMENT", "", "`id` is not AUTO_INCREMENT"),
        ("utf8mb4_0900_bin", "utf8mb4_general_ci", "not binary"),
        ("InnoDB", "MyISAM", "not InnoDB"),
    ],
)
def test_table_that_is_not_ours_is_refused_and_left_alone(db, ours, theirs, complaint):
    db.execute(migrate.statements()[0].replace(ours, theirs))
    before = definitions(db)

    with pytest.raises(Stop, match=complaint):
        migrate.migrate(db.engine)

    assert definitions(db) == before
