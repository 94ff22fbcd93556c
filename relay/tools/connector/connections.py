"""How to reach MySQL and Kafka. No secret is carried over: a note says where to put each."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from relay.kafka.security import jaas_login
from relay.mysql.tls import MODES
from relay.tools.connector.translation import Translation, has_placeholder

_HOST = re.compile(r"[\w.-]+|\[[0-9a-fA-F:]+\]")
_BROKER = re.compile(rf"(?:\w+://)?((?:{_HOST.pattern}):\d+)")
_HISTORIES = ("schema.history.internal", "database.history")
_SECURITY = ("security.protocol", "sasl.", "ssl.")
_CHANGES_RECORDS = ("partitioner.class", "partitioner.ignore.keys", "interceptor.classes")
_TO_PEM = "The relay reads PEM files. Export the store with keytool or openssl, and set {}."


def translate_mysql(work: Translation, database: str) -> None:
    names = ("database.hostname", "database.port", "database.user")
    host, port, user = (work.remaining.pop(name, "") for name in names)
    host = f"[{host}]" if re.fullmatch(r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host) else host
    if _HOST.fullmatch(host) and re.fullmatch("[0-9]{0,5}", port) and user and not has_placeholder(user):
        work.cdc["db"] = f"mysql://{quote(user, safe='')}@{host}:{port or 3306}/{quote(database, safe='')}"
    else:
        for name in names:
            work.note(
                name, f"These give no plain address. Set RELAY_DB to mysql://USER@HOST:PORT/{database}."
            )
    if work.remaining.pop("database.password", ""):
        work.note(
            "database.password", "Put it into RELAY_DB_PASSWORD, or a file that db-password-file names."
        )
    if mode := work.remaining.pop("database.ssl.mode", "").lower().replace("_", "-"):
        # What cannot be read must not end up weaker than it was.
        work.cdc["db-tls"] = mode if mode in MODES else "verify-identity"
        if mode not in MODES:
            work.note("database.ssl.mode", "Its value is not known, so db-tls has the strictest mode.")
    for store, options in ("truststore", "db-ca"), ("keystore", "db-cert and db-key"):
        for rest in work.take_all(f"database.ssl.{store}"):
            work.note(f"database.ssl.{store}{rest}", _TO_PEM.format(options))


def translate_kafka(work: Translation) -> None:
    own = {
        name: ("producer.override." + name, value)
        for name, value in work.take_all("producer.override.").items()
    }
    producer = _under(work.worker, "producer.") | own
    # The worker and the schema history are nearly always in the cluster that the records go to.
    layers = [producer, _under(work.worker, "")]
    layers += [
        _under(work.remaining, f"{each}.{part}.") for each in _HISTORIES for part in ("producer", "kafka")
    ]
    _brokers(work, next((each["bootstrap.servers"] for each in layers if "bootstrap.servers" in each), None))
    secured = next((each for each in layers if "security.protocol" in each), {})
    _security(work, {name: pair for name, pair in (secured | producer).items() if name.startswith(_SECURITY)})
    for name, (setting, value) in producer.items():
        if name in _CHANGES_RECORDS and value.lower() not in ("", "false"):
            work.refuse(
                setting, "The relay partitions by key as Java's default does, and runs no interceptor."
            )
        elif name != "bootstrap.servers" and not name.startswith(_SECURITY):
            work.note(
                setting, "The relay tunes its own producer. kafka-property can set any librdkafka property."
            )
    for name in ("partitions", "replication.factor"):
        if re.fullmatch(
            "[1-9][0-9]{0,4}|-1", work.remaining.get(setting := f"topic.creation.default.{name}", "")
        ):
            count = int(work.take(setting))
            work.cdc |= {name.replace(".", "-"): count} if count > 0 else {}


# By a client's property: the setting that gives it, and its value.
_Properties = dict[str, tuple[str, str]]


def _under(settings: Mapping[str, str], prefix: str) -> _Properties:
    return {
        name.removeprefix(prefix): (name, value)
        for name, value in settings.items()
        if name.startswith(prefix)
    }


def _brokers(work: Translation, given: tuple[str, str] | None) -> None:
    setting, value = given or ("bootstrap.servers", "")
    found = [_BROKER.fullmatch(each.strip()) for each in value.split(",")]
    if not all(found):
        work.note(setting, "No plain list of brokers is given. Set RELAY_BROKERS, or brokers.")
        return
    work.kafka["brokers"] = ",".join(each[1] for each in found if each)
    if setting.startswith(_HISTORIES):
        work.note(setting, "brokers comes from here. Check that the records go to the same cluster.")


def _security(work: Translation, properties: _Properties) -> None:
    def take(name: str) -> tuple[str, str]:
        return properties.pop(name, (name, ""))

    setting, protocol = take("security.protocol")
    protocol = protocol.upper() or "PLAINTEXT"
    if protocol not in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"):
        work.note(setting, "Its value is not known, so TLS and a login are assumed.")
        protocol = "SASL_SSL"
    if protocol != "PLAINTEXT":
        work.kafka["kafka-tls"] = protocol.endswith("SSL")
    if protocol.startswith("SASL"):
        _login(work, take("sasl.mechanism"), take("sasl.jaas.config"))
    if protocol.endswith("SSL"):
        for store, options in ("truststore", ["kafka-ca"]), ("keystore", ["kafka-cert", "kafka-key"]):
            (setting, path), (_, kind) = take(f"ssl.{store}.location"), take(f"ssl.{store}.type")
            if path and kind.upper() == "PEM" and not has_placeholder(path):
                work.kafka |= dict.fromkeys(options, path)
            elif path:
                work.note(setting, _TO_PEM.format(" and ".join(options)))
        if properties.pop("ssl.endpoint.identification.algorithm", ("", "https"))[1] == "":
            work.kafka["kafka-property"] = ["ssl.endpoint.identification.algorithm=none"]
        if (password := take("ssl.key.password"))[1]:
            work.note(password[0], "Put it into RELAY_KAFKA_KEY_PASSWORD.")
    for setting, _ in properties.values():
        work.note(
            setting, "Not carried over. A file that kafka-config names can hold any librdkafka property."
        )


def _login(work: Translation, mechanism: tuple[str, str], jaas: tuple[str, str]) -> None:
    if (name := mechanism[1].upper()) not in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        work.note(mechanism[0], "Set this login up by hand, with kafka-token or kafka-config.")
        return
    work.kafka["kafka-sasl"] = name
    user = jaas_login(jaas[1]).get("username", "")
    # Azure Event Hubs has the user $ConnectionString.
    if user == "$ConnectionString" or (user and not has_placeholder(user)):
        work.kafka["kafka-user"] = user
    else:
        work.note(jaas[0], "It gives no plain user name. Set RELAY_KAFKA_USER, or kafka-user.")
    work.note(
        jaas[0], "Put its password into RELAY_KAFKA_PASSWORD, or a file that kafka-password-file names."
    )
