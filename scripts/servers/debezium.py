"""Real Debezium on a Kafka Connect worker: the peer for the benchmark and the compatibility tests."""

import json
import secrets
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from scripts.servers.cache import jars
from scripts.servers.errors import ServerError
from scripts.servers.kafka import QUICK_JVM, Kafka, java, write_properties
from scripts.servers.mysql import MySQL
from scripts.servers.process import DIRECT, HOST
from scripts.servers.server import Server

VERSION = "3.7.1.Final"
JDBC_VERSION = "3.6.0.Final"
HIBERNATE_VERSION = "7.2.19.Final"
# The worker has its own, and a second copy in a plug-in clashes with it.
PROVIDED = ("org.apache.kafka", "org.slf4j", "com.fasterxml.jackson.core")
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
STREAMING_LOGGER = "io.debezium.connector.binlog.BinlogStreamingChangeEventSource"

Config = dict[str, object]
WITHOUT_SCHEMAS: Config = {
    f"{part}.converter{setting}": value
    for part in ("key", "value")
    for setting, value in (("", JSON_CONVERTER), (".schemas.enable", "false"))
}


def _plugins() -> dict[str, Path]:
    hibernate = [f"org.hibernate.orm:hibernate-{part}:{HIBERNATE_VERSION}" for part in ("core", "agroal")]
    return {
        "mysql": jars(f"debezium-{VERSION}", [f"io.debezium:debezium-connector-mysql:{VERSION}"], PROVIDED),
        "jdbc": jars(
            f"debezium-jdbc-{JDBC_VERSION}",
            [f"io.debezium:debezium-connector-jdbc:{JDBC_VERSION}", *hibernate],
            (*PROVIDED, "org.hibernate"),
        ),
    }


def mysql_source(mysql: MySQL, kafka: Kafka, database: str, prefix: str) -> Config:
    """Captures `database` into <prefix>.<database>.<table>, with Debezium's defaults."""
    return {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.hostname": HOST,
        "database.port": mysql.port,
        "database.user": mysql.user,
        "database.password": mysql.password,
        "database.server.id": 1_000_000 + secrets.randbelow(1_000_000_000),
        "database.include.list": database,
        "topic.prefix": prefix,
        "topic.creation.default.replication.factor": 1,
        "topic.creation.default.partitions": 1,
        "schema.history.internal.kafka.bootstrap.servers": kafka.bootstrap,
        "schema.history.internal.kafka.topic": f"{prefix}-history",
        "schema.history.internal.store.only.captured.databases.ddl": "true",
    }


class Debezium(Server):
    """Its topics and groups all contain `name`. Records are JSON without schemas."""

    def __init__(
        self,
        directory: Path | str,
        kafka: Kafka,
        name: str = "connect",
        *,
        exactly_once: bool = False,
        properties: Mapping[str, object] | None = None,
        jvm: Sequence[str] = QUICK_JVM,
    ) -> None:
        super().__init__(directory, ["connect"], {"rest": None})
        self.kafka = kafka
        self.name = name
        self.exactly_once = exactly_once
        self._properties = dict(properties or {})
        self._jvm = jvm
        self._connections_before = 0

    def mysql_source(self, mysql: MySQL, database: str, prefix: str) -> Config:
        return mysql_source(mysql, self.kafka, database, prefix)

    def outbox_router(self, mysql: MySQL, database: str, prefix: str) -> Config:
        """Routes the `outbox` table, in Debezium's layout, to <prefix>.event.<aggregatetype>."""
        return self.mysql_source(mysql, database, prefix) | {
            "table.include.list": f"{database}.outbox",
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "transforms.outbox.route.topic.replacement": prefix + ".event.${routedByValue}",
            "include.schema.changes": "false",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        }

    def jdbc_sink(self, mysql: MySQL, database: str, topic: str) -> Config:
        """Mirrors `topic`, whose records must carry their schemas, into `database`."""
        return {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": topic,
            "connection.url": f"jdbc:mysql://{HOST}:{mysql.port}/{database}?rewriteBatchedStatements=true",
            "connection.username": mysql.user,
            "connection.password": mysql.password,
            "collection.name.format": "${source.table}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
            "schema.evolution": "basic",
            **self.with_schemas(),
        }

    @staticmethod
    def with_schemas() -> Config:
        return {
            f"{part}.converter{setting}": value
            for part in ("key", "value")
            for setting, value in (("", JSON_CONVERTER), (".schemas.enable", "true"))
        }

    def add(self, connector: str, config: Mapping[str, object]) -> None:
        """Create or reconfigure a connector, and wait until its task runs."""
        self._connections_before = self._binlog_connections()
        self.request("PUT", f"/connectors/{connector}/config", {key: str(v) for key, v in config.items()})
        self._wait(lambda: self.task_states(connector)[:1] == ["RUNNING"])

    def add_stopped(self, connector: str, config: Config, offset: Mapping[str, object] | None = None) -> None:
        """Create a connector that `resume` starts, from `offset` if it is a source and one is given."""
        settings = {key: str(value) for key, value in config.items()}
        self.request(
            "POST", "/connectors", {"name": connector, "config": settings, "initial_state": "STOPPED"}
        )
        self._wait(lambda: self._is_stopped(connector))
        if offset:
            offsets = [{"partition": {"server": config["topic.prefix"]}, "offset": offset}]
            self.request("PATCH", f"/connectors/{connector}/offsets", {"offsets": offsets})

    def wait_until_streaming(self, connector: str) -> None:
        """Wait until the connector last added or resumed has finished its snapshot and reads the binlog."""
        self._wait(
            lambda: self.task_states(connector) and self._binlog_connections() > self._connections_before
        )

    def stop_connector(self, connector: str) -> None:
        """Stop it, keeping its offsets."""
        self.request("PUT", f"/connectors/{connector}/stop")
        self._wait(lambda: self._is_stopped(connector))

    def resume(self, connector: str) -> None:
        self._connections_before = self._binlog_connections()
        self.request("PUT", f"/connectors/{connector}/resume")

    def remove(self, connector: str) -> None:
        self.request("DELETE", f"/connectors/{connector}")

    def offsets(self, connector: str) -> list[dict[str, Any]]:
        return list(self.request("GET", f"/connectors/{connector}/offsets")["offsets"])

    def task_states(self, connector: str) -> list[str]:
        """Raises if the connector or a task has failed."""
        status = self._status(connector)
        tasks = status.get("tasks", [])
        for part in (status.get("connector", {}), *tasks):
            if part.get("state") == "FAILED":
                raise ServerError(f"Connector {connector} failed:\n{part.get('trace', '')[:4000]}")
        return [task["state"] for task in tasks]

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Call Kafka Connect's REST API."""
        request = urllib.request.Request(
            f"http://{HOST}:{self.ports['rest']}{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json"},
            method=method,
        )
        try:
            with DIRECT.open(request, timeout=120) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise ServerError(f"Kafka Connect refused {method} {path}: {error.read().decode()}") from error

    def _binlog_connections(self) -> int:
        return self.processes[0].output().count("Connected to binlog")

    def _is_stopped(self, connector: str) -> bool:
        status = self._status(connector)
        return status.get("connector", {}).get("state") == "STOPPED" and not status.get("tasks")

    def _status(self, connector: str) -> dict[str, Any]:
        return dict(self.request("GET", "/connectors?expand=status").get(connector, {}).get("status", {}))

    def _wait(self, ready: Callable[[], object]) -> None:
        self.processes[0].wait_until(ready, interval=0.2)

    def _healthy(self) -> bool:
        try:
            return bool(self.request("GET", "/health")["status"] == "healthy")
        except (OSError, ServerError):
            return False

    def _launch(self, detach: bool) -> None:
        plugins = self.directory / "plugins"
        plugins.mkdir(exist_ok=True)
        for name, directory in _plugins().items():
            (plugins / name).unlink(missing_ok=True)
            (plugins / name).symlink_to(directory)
        settings: Config = {
            "bootstrap.servers": self.kafka.bootstrap,
            "group.id": self.name,
            "listeners": f"http://{HOST}:{self.ports['rest']}",
            "plugin.path": plugins,
            "plugin.discovery": "service_load",
            "exactly.once.source.support": "enabled" if self.exactly_once else "disabled",
            "scheduled.rebalance.max.delay.ms": 0,
            "offset.flush.interval.ms": 1000,
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
        }
        settings |= WITHOUT_SCHEMAS
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"{self.name}-{store}"
            settings[f"{store}.storage.replication.factor"] = 1
        config = self.directory / "connect.properties"
        write_properties(config, settings | self._properties)
        jvm = [*self._jvm, f"-Dorg.slf4j.simpleLogger.log.{STREAMING_LOGGER}=info"]
        command = java("org.apache.kafka.connect.cli.ConnectDistributed", config, jvm=jvm)
        self.processes[0].spawn(command, detach=detach)
        self._wait(self._healthy)
