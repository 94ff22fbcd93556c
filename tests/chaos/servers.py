"""The servers under test, each reached through a link that can fail."""

from contextlib import closing

from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from tests.support.proxy import Proxy

BROKERS = 3
# All of the target's tables share one file of limited size, so that it can be filled.
SMALL_DISK = {"innodb_file_per_table": "OFF", "innodb_data_file_path": "ibdata1:12M:autoextend:max:76M"}


class ProxiedKafka(Kafka):
    def __init__(self, directory, links):
        self.links = links
        properties = {"min.insync.replicas": 2, "num.partitions": 3}
        super().__init__(
            directory, brokers=len(links), listeners={"PROXIED": "PLAINTEXT"}, properties=properties
        )

    def _configure(self, node):
        self.links[node].target = self.port("PROXIED", node)
        self.advertised = {"PROXIED": self.links[node].address}
        return super()._configure(node)


class Servers:
    def __init__(self, directory, exits):
        def link(port=None):
            return exits.enter_context(closing(Proxy(port)))

        self.kafka = exits.enter_context(ProxiedKafka(directory / "kafka", [link() for _ in range(BROKERS)]))
        # Small binlogs, so that rotations happen during faults.
        source = {"max_binlog_size": "1M"}
        self.primary = exits.enter_context(MySQL(directory / "first", options=source))
        self.replica = exits.enter_context(MySQL(directory / "second", options=source))
        self.replica.follow(self.primary)
        self.target = exits.enter_context(MySQL(directory / "target", options=SMALL_DISK))
        self.source_link = link(self.primary.port)
        self.target_link = link(self.target.port)
        self.brokers = ",".join(each.address for each in self.kafka.links)

    def revive_target(self):
        """InnoDB can abort once its tablespace has been full (MySQL bug 43665)."""
        if not self.target.running:
            print(f"The target MySQL has ended by itself:\n{self.target.processes[0].output()[-3000:]}")
            self.target.start()

    def fail_over(self):
        """Loses no transaction, as with semi-synchronous replication."""
        old, new = self.primary, self.replica
        self.source_link.cut()
        old.query("SET GLOBAL super_read_only = ON")
        new.catch_up(old, timeout=120)
        new.promote()
        old.follow(new)
        self.primary, self.replica = new, old
        self.source_link.target = new.port
