"""The grants and ACLs are read from the manual, so it cannot promise too little."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.ops.secure import PASSWORD
from tests.ops.shop import Shop, Site

MANUAL = (Path(__file__).parents[2] / "docs/connections.md").read_text()


class Estate:
    """A shop and its mirror on the secure servers, and an account without rights for each role."""

    def __init__(self, shop, mirror, kafka, certificates, name):
        self.shop, self.mirror, self._kafka, self._certificates, self._name = (
            shop,
            mirror,
            kafka,
            certificates,
            name,
        )
        shop.execute("CREATE TABLE items (id INT PRIMARY KEY, label TEXT)")
        shop.execute("INSERT INTO items VALUES (1, 'one')")

    def add_account(self, role):
        user = f"{self._name}_{role}"
        self.shop.execute("CREATE USER %s IDENTIFIED BY 'mysql-password'", [user])
        self._kafka.add_user(user)
        env = {
            "RELAY_BROKERS": self._kafka.address("LOGIN"),
            "RELAY_KAFKA_CA": self._certificates.ca,
            "RELAY_KAFKA_SASL": "SCRAM-SHA-512",
            "RELAY_KAFKA_USER": user,
            "RELAY_KAFKA_PASSWORD": PASSWORD,
        }
        places = {"DB": self.shop, "SOURCE": self.shop, "SINK_DB": self.mirror, "TARGET": self.mirror}
        for variable, db in places.items():
            env[f"RELAY_{variable}"] = db.server.url(db.name, user=user, password="")
            env[f"RELAY_{variable}_PASSWORD"] = "mysql-password"
            env[f"RELAY_{variable}_CA"] = self._certificates.ca
        return env

    def follow_the_manual(self):
        text = re.sub(r"\bshop\b", self.shop.name, re.sub(r"\bmirror\b", self.mirror.name, MANUAL))
        for grant in re.findall(r"^GRANT .*;", text, re.MULTILINE):
            self.shop.execute(grant.replace("TO relay_", f"TO {self._name}_"))
        acls = {}
        for roles, kind, name, operations in re.findall(
            r"\| (.+) \| (Topic|Group|Tr\w+) \| `(.+)` \| (.+) \|", text
        ):
            for role in roles.split(", "):
                acls.setdefault(role, []).extend((kind, name, each) for each in operations.split(", "))
        for role, own in acls.items():
            self._kafka.allow(f"{self._name}_{role}", own)

    def follow_the_doctor(self, output):
        for grant in re.findall(r"GRANT .*?;", output):
            self.shop.execute(grant)
        for command in re.findall(r"kafka-acls.sh (.*)", output):
            _, _, _, _, principal, resource, name, *rest = shlex.split(command)
            pattern = f"{name}*" if "prefixed" in rest else name
            operations = re.findall(r"--operation (\w+)", command)
            self._kafka.allow(
                principal.removeprefix("User:"), [(resource[2:], pattern, o) for o in operations]
            )


@pytest.fixture
def estate(tls_mysql, acl_kafka, certificates, make_db, name):
    shop, mirror = make_db("shop", server=tls_mysql), make_db("mirror", server=tls_mysql)
    return Estate(shop, mirror, acl_kafka, certificates, name)


def test_the_documented_grants_and_acls_are_enough(estate, relay, acl_kafka, make_topics):
    shop, topics = Shop(estate.shop, relay), make_topics(acl_kafka)
    outbox, cdc, sink, viewer, replay = map(estate.add_account, ("outbox", "cdc", "sink", "viewer", "replay"))
    estate.follow_the_manual()
    items = f"cdc.{shop.db.name}.items"
    mirroring = ("sink", "--topic", f"cdc.{shop.db.name}.*", "--drain")
    shop.add(b"first")

    relay.ok("outbox", "--drain", env=outbox)
    relay.ok("republish", "--from-id", "1", env=outbox)
    shop.add(b"aside", b"second")
    relay.ok("set-aside", "--id", shop.db.scalar("SELECT id FROM outbox WHERE payload = 'aside'"), env=outbox)
    relay.ok("resume", env=outbox)
    relay.ok("outbox", "--drain", "--retention", "0", env=outbox)
    assert [record.value for record in topics.read(shop.topic)] == [b"first", b"first", b"second"]
    assert shop.db.scalar("SELECT COUNT(*) FROM outbox") == 1

    relay.ok("cdc", "--drain", env=cdc)
    relay.ok(*mirroring, env=sink)
    shop.db.execute_all("ALTER TABLE items ADD size INT DEFAULT 5", "INSERT INTO items VALUES (2, 'two', 6)")
    relay.ok("resnapshot", "--all", env=cdc)
    relay.ok("cdc", "--drain", env=cdc)
    topics.write(items, [b"not a change"])
    relay.ok(*mirroring, env=sink)
    assert estate.mirror.query("SELECT * FROM items") == [(1, "one", 5), (2, "two", 6)]
    assert len(topics.read(f"relay.sink-{estate.mirror.name}.dead-letters")) == 1
    relay.ok("verify", "--table", "items", env=viewer)

    relay.ok("position", "show", "--name", f"cdc-{shop.db.name}", env=cdc)
    copy = f"copy.{shop.db.name}.items"
    relay.ok("replay", "--from", items, "--to", copy, "--name", f"copy-{shop.db.name}", env=replay)
    assert len(topics.read(copy)) == len(topics.read(items))

    site = Site(relay.start("ui", "--listen", "0", env=viewer))
    for path in ("pipeline", "topics", "groups", f"topic?name={items}", f"records?name={items}"):
        assert site.get(f"/api/{path}").status == 200, path
    [letter] = json.loads(site.get("/api/dead-letters").text)
    relay.ok("dead-letters", "discard", letter["id"], "--yes", env=sink)
    listed = relay.run("status", "--json", env=viewer).json()["relays"]
    assert [each["kind"] for each in listed if shop.db.name[:11] in each["name"]] == ["cdc", "outbox", "sink"]

    for command, env in ((["outbox"], outbox), (["cdc"], cdc), (mirroring, sink)):
        checks = relay.ok("doctor", *command, "--json", env=env).json()["checks"]
        assert {check["subject"] for check in checks if check["level"] != "ok"} == {"replication"}
    assert not any(
        secret in process.output for process in relay.processes for secret in (PASSWORD, "mysql-pa")
    )


@pytest.mark.slow
def test_what_the_doctor_prescribes_is_enough(estate, relay, acl_kafka, make_topics):
    shop = Shop(estate.shop, relay)
    shop.add(b"one")
    commands = {
        "outbox": (["outbox"], "INSERT", estate.shop),
        "cdc": (["cdc"], "SELECT", estate.shop),
        "sink": (["sink", "--topic", f"cdc.{shop.db.name}.*"], "SELECT", estate.mirror),
    }
    for role, (command, way_in, db) in commands.items():
        env = estate.add_account(role)
        # Without some right in its database, a user cannot even connect.
        db.execute(f"GRANT {way_in} ON {db.name}.* TO {env['RELAY_KAFKA_USER']}")

        diagnosis = relay.run("doctor", *command, env=env)
        assert diagnosis.code == 4
        estate.follow_the_doctor(diagnosis.stdout)

        assert "warning" not in relay.ok(*command, "--drain", env=env).stderr
    assert [record.value for record in make_topics(acl_kafka).read(shop.topic)] == [b"one"]
    assert estate.mirror.query("SELECT * FROM items") == [(1, "one")]


@pytest.mark.slow
def test_rival_writer_is_seen_though_its_schema_topic_is_forbidden(estate, relay, acl_kafka, make_topics):
    Shop(estate.shop, relay)
    first, second = estate.add_account("cdc"), estate.add_account("rival")
    for role in ("outbox", "sink", "viewer", "replay"):
        estate.add_account(role)
    estate.follow_the_manual()
    rival, shop, topics = second["RELAY_KAFKA_USER"], estate.shop.name, make_topics(acl_kafka)
    second["RELAY_DB"] = first["RELAY_DB"]
    own = [(kind, f"relay.{rival}*", "All") for kind in ("Topic", "Group", "TransactionalId")]
    shared = [("Topic", f"cdc.{shop}.*", "Write"), ("Group", "relay.reader", "Describe")]
    acl_kafka.allow(rival, [*own, *shared])
    second_relay = ("cdc", "--name", rival, "--table", "items", "--drain")
    relay.ok("cdc", "--table", "items", "--drain", env=first)

    assert "Allow it Read on that topic" in relay.run(*second_relay, env=second).last_words(1)
    acl_kafka.allow(rival, [("Topic", f"cdc.{shop}.*", "Read")])
    message = relay.run(*second_relay, env=second).last_words(1)
    assert f"cdc.{shop}.items is written by another" in message
    assert len(topics.read(f"cdc.{shop}.items")) == 1

    topics.delete(f"relay.cdc-{shop}.schema")
    acl_kafka.allow(rival, [("Topic", re.search(r"Read on (\S+),", message)[1], "Read")])
    relay.ok(*second_relay, env=second)
    assert len(topics.read(f"cdc.{shop}.items")) == 2
