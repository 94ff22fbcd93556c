"""The migration step that creates the outbox's tables."""

from typing import Any

from django.conf import settings
from django.db import router
from django.db.migrations.operations.base import Operation

from relay.outbox import names


class CreateOutboxTables(Operation):  # type: ignore[misc]
    def describe(self) -> str:
        return "Create the outbox's tables"

    def state_forwards(self, app_label: str, state: Any) -> None:
        """The tables have no models."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        # Django loads every migration for many commands, and most need neither SQLAlchemy nor Alembic.
        from relay.outbox import migrate, table

        connection = schema_editor.connection
        if not router.allow_migrate(connection.alias, app_label):
            return
        statements = []
        if connection.vendor == "sqlite":
            statements = table.create_statements("sqlite")
        elif connection.vendor == "mysql":
            _refuse_foreign_outbox(connection)
            statements = migrate.statements(getattr(settings, "OUTBOX_MAX_EVENT_BYTES", None))
        for statement in statements:
            schema_editor.execute(statement, params=None)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        """The tables stay, because they may hold events that are not yet published."""


def _refuse_foreign_outbox(connection: Any) -> None:
    from relay.outbox import adoption, table

    with connection.cursor() as cursor:
        if names.OUTBOX not in connection.introspection.table_names(cursor):
            return
        found = {
            column.name for column in connection.introspection.get_table_description(cursor, names.OUTBOX)
        }
    for column in table.outbox.columns:
        if column.name not in found:
            raise adoption.foreign_table(names.OUTBOX, f"it has no column `{column.name}`")
