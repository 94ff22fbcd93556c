"""Removes from running servers whatever carries a unique name."""

from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import pymysql
from confluent_kafka.admin import AdminClient

from relay.mysql.session import quote
from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL


def clean_mysql(server: MySQL, name: str) -> None:
    with server.connect(ssl_disabled=True) as connection, connection.cursor() as cursor:

        def rows(sql: str) -> list[tuple[Any, ...]]:
            cursor.execute(sql, {"name": name})
            return list(cursor.fetchall())

        # A transaction that was left open would block the DROP.
        for (thread,) in rows("SELECT id FROM performance_schema.processlist WHERE INSTR(db, %(name)s)"):
            with suppress(pymysql.OperationalError):
                cursor.execute("KILL %s", (thread,))
        cursor.execute("SET foreign_key_checks = 0, lock_wait_timeout = 30")
        for (database,) in rows(
            "SELECT schema_name FROM information_schema.schemata WHERE INSTR(schema_name, %(name)s)"
        ):
            cursor.execute(f"DROP DATABASE {quote(database)}")
        for account in rows("SELECT user, host FROM mysql.user WHERE INSTR(user, %(name)s)"):
            cursor.execute("DROP USER %s@%s", account)


def clean_kafka(server: Kafka, name: str) -> None:
    admin = AdminClient({"bootstrap.servers": server.bootstrap, "log_level": 0})
    deletions: list[Future[None]] = []
    if topics := [topic for topic in admin.list_topics(timeout=60).topics if name in topic]:
        deletions += admin.delete_topics(topics).values()
    listed = admin.list_consumer_groups(request_timeout=60).result().valid
    if groups := [group.group_id for group in listed if name in group.group_id]:
        # A killed member keeps its group for a while. The broker expires that one itself.
        deletions += admin.delete_consumer_groups(groups).values()
    wait(deletions, timeout=60)
