"""A real Apache Kafka cluster (KRaft) on loopback, run from its Maven artifacts."""

import base64
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from scripts.servers.cache import jars, java_home
from scripts.servers.errors import ServerError
from scripts.servers.process import HOST
from scripts.servers.server import Server

VERSION = "4.4.0"
ARTIFACTS = (
    *(f"org.apache.kafka:{name}:{VERSION}" for name in ("kafka_2.13", "kafka-tools", "connect-runtime")),
    "org.slf4j:slf4j-simple:1.7.36",
)
# Starts with a fraction of the CPU, at the price of peak speed.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx1g")
FULL_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")

DEFAULTS: dict[str, object] = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.segment.delete.delay.ms": 1000,
    "log.initial.task.delay.ms": 1000,
}


def class_path() -> str:
    return f"{jars(f'kafka-{VERSION}', ARTIFACTS)}/*"


def java(main: str, *arguments: str | Path, jvm: Sequence[str] = QUICK_JVM) -> list[str]:
    """The command that runs a class of Kafka's."""
    return [
        str(java_home() / "bin" / "java"),
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
        "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
        *jvm,
        *("-cp", class_path(), main),
        *map(str, arguments),
    ]


def run_java(main: str, *arguments: str | Path, stdin: str = "", timeout: float = 120) -> str:
    result = subprocess.run(
        java(main, *arguments), input=stdin, capture_output=True, text=True, timeout=timeout
    )
    if result.returncode:
        raise ServerError(f"{main} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items() if value is not None))


class Kafka(Server):
    """`properties` go to every broker at each start; None removes one of our defaults.

    `listeners` adds listeners to the plain one, by name and protocol: {"SECURE": "SASL_SSL"}.
    `advertised` gives one of those another address, such as a proxy's: {"SECURE": "localhost:9000"}.
    The first node is the only controller, so stop another one to test a broker's failure.
    """

    def __init__(
        self,
        directory: Path | str,
        *,
        brokers: int = 1,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        advertised: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        jvm_options: Sequence[str] = (),
        port: int | None = None,
        throwaway: bool = True,
    ) -> None:
        self.nodes = range(brokers)
        self.listeners = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        self.advertised = dict(advertised or {})
        self.properties = dict(properties or {})
        self._format_arguments = format_arguments
        self._jvm = (*(QUICK_JVM if throwaway else FULL_JVM), *jvm_options)
        ports: dict[str, int | None] = {
            f"{name}-{node}": None for name in self.listeners for node in self.nodes
        }
        ports |= {"PLAINTEXT-0": port, "CONTROLLER-0": None}
        super().__init__(directory, [f"kafka-{node}" for node in self.nodes], ports)

    def port(self, listener: str = "PLAINTEXT", node: int = 0) -> int:
        return self.ports[f"{listener}-{node}"]

    def address(self, listener: str = "PLAINTEXT", node: int = 0) -> str:
        return f"{HOST}:{self.port(listener, node)}"

    @property
    def bootstrap(self) -> str:
        return ",".join(self.address(node=node) for node in self.nodes)

    def tool(self, name: str, *arguments: str | Path, stdin: str = "", timeout: float = 120) -> str:
        """Run one of Kafka's own tools here, such as "TopicCommand" or "consumer.ConsoleConsumer"."""
        main = f"org.apache.kafka.tools.{name}"
        return run_java(main, "--bootstrap-server", self.bootstrap, *arguments, stdin=stdin, timeout=timeout)

    def start_nodes(self, *nodes: int, detach: bool = False) -> None:
        """Start these brokers, as after `processes[node].kill()`, while the others keep running."""
        for node in nodes:
            self.processes[node].spawn(
                java("kafka.Kafka", self._configure(node), jvm=self._jvm), detach=detach
            )
        for node in nodes:
            self._wait_for(node)

    def stop(self) -> None:
        for process in reversed(self.processes):  # A broker needs the controller to shut down.
            process.stop()

    def _launch(self, detach: bool) -> None:
        self.start_nodes(*self.nodes, detach=detach)

    def _wait_for(self, node: int) -> None:
        process = self.processes[node]
        process.wait_until(lambda: "Kafka Server started" in process.output())

    def _configure(self, node: int) -> Path:
        bound = {name: self.address(name, node) for name in self.listeners}
        advertised = bound | self.advertised
        if node == 0:
            bound["CONTROLLER"] = self.address("CONTROLLER")
        protocols = {**self.listeners, "CONTROLLER": "PLAINTEXT"}
        replicas = min(3, len(self.nodes))
        data = self.directory / f"data-{node}"
        config = self.directory / f"kafka-{node}.properties"
        settings = {
            **DEFAULTS,
            "node.id": node,
            "process.roles": "broker,controller" if node == 0 else "broker",
            "controller.quorum.voters": f"0@{self.address('CONTROLLER')}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in bound.items()),
            "advertised.listeners": ",".join(f"{name}://{address}" for name, address in advertised.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": data,
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": max(1, replicas - 1),
        }
        write_properties(config, settings | self.properties)
        if not (data / "meta.properties").exists():
            arguments = (f"--cluster-id={self._cluster_id()}", f"--config={config}", *self._format_arguments)
            run_java("kafka.tools.StorageTool", "format", *arguments)
        return config

    def _cluster_id(self) -> str:
        saved = self.directory / "cluster-id"
        if not saved.exists():
            saved.write_bytes(base64.urlsafe_b64encode(uuid.uuid4().bytes).rstrip(b"="))
        return saved.read_text()
