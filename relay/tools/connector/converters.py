"""Connect's converters, which turn keys and values into bytes."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from relay.tools.connector.translation import Translation, has_placeholder

JSON = "org.apache.kafka.connect.json.JsonConverter"
_AVRO = "io.confluent.connect.avro.AvroConverter"
_NAME_MODES = ("avro", "avro_unicode")
_REGISTRY = re.compile(r"(https?://)(.*@)?([\w.:\[\]-]+(?:/[\w./~-]*)?)")
# With any other value, the converter writes other bytes or other subjects.
_AVRO_DEFAULTS = {
    "auto.register.schemas": "true",
    "use.latest.version": "false",
    "use.schema.id": "-1",
    "connect.meta.data": "true",
    "scrub.invalid.names": "false",
    "normalize.schemas": "false",
    "enhanced.avro.schema.support": "false",
    "key.subject.name.strategy": "io.confluent.kafka.serializers.subject.topicnamestrategy",
    "value.subject.name.strategy": "io.confluent.kafka.serializers.subject.topicnamestrategy",
}
# These do so too, unless they are off. A rule may encrypt or mask a field.
_AVRO_EXTRAS = re.compile(
    r"(rule|use|context|optional|allow|flatten|generalized|discard)\..*|.*\.(serializer|strategy)"
)
_USER_INFO = ("basic.auth.user.info", "schema.registry.basic.auth.user.info")


@dataclass(frozen=True)
class Converter:
    setting: str
    java_class: str
    options: dict[str, str]

    @property
    def has_schemas(self) -> bool:
        return self.options.get("schemas.enable", "true").lower() != "false"


def take_converter(work: Translation, part: str) -> Converter:
    """A connector's options for a converter count only if it also names the class."""
    setting = f"{part}.converter"
    java_class, options = work.take(setting), work.take_all(f"{setting}.")
    if not java_class:
        for name in options:
            work.note(
                f"{setting}.{name}", "Connect ignores it, since the connector names no converter class."
            )
        if not (java_class := work.worker.get(setting, "")):
            work.note(
                setting,
                "Connect's default is assumed: JSON with schemas. If the worker has another, add --worker.",
            )
        start = f"{setting}."
        options = {
            name.removeprefix(start): value for name, value in work.worker.items() if name.startswith(start)
        }
    is_json = java_class in ("", "JsonConverter", "Json")
    return Converter(setting, JSON if is_json else java_class, options)


def translate_converters(work: Translation) -> None:
    key, value = take_converter(work, "key"), take_converter(work, "value")
    formats = [_format(work, each) for each in (key, value)]
    work.cdc["format"] = formats[1] or "debezium-schemas"
    if all(formats) and formats[0] != formats[1]:
        work.refuse(key.setting, "Keys and values have different formats, and the relay writes both in one.")
    if formats[1] == "avro":
        _registry(work, key, value)
        if "unsigned-bigint-mode" not in work.cdc:
            work.note(
                "bigint.unsigned.handling.mode",
                "The relay stops at a BIGINT UNSIGNED from 2^63 on, which Debezium writes as negative.",
            )
    _names(work, is_avro=formats[1] == "avro", has_schemas=formats[1] != "debezium")


def _format(work: Translation, converter: Converter) -> str | None:
    if converter.java_class not in (JSON, _AVRO):
        work.refuse(converter.setting, "The relay has only JsonConverter and Confluent's AvroConverter.")
        return None
    is_json = converter.java_class == JSON
    for name, value in converter.options.items():
        setting, value = f"{converter.setting}.{name}", value.lower()
        if is_json and name == "schemas.enable" and value not in ("true", "false"):
            work.refuse(setting, "Write true or false.")
        elif is_json and name == "decimal.format" and value != "base64" and "decimal-mode" not in work.cdc:
            work.refuse(setting, "The relay writes precise decimals only in base64.")
        elif not is_json and not _is_avro_default(name, value):
            work.refuse(setting, "The relay registers its schemas only as the converter does by default.")
        elif name not in ("schemas.enable", "replace.null.with.default", *_AVRO_DEFAULTS) and (
            is_json or not name.startswith(("schema.registry.", "basic.auth."))
        ):
            work.note(setting, "It does not change the records.")
    if converter.options.get("replace.null.with.default", "true").lower() != "false":
        work.note(
            f"{converter.setting}.replace.null.with.default",
            "Connect writes a column's default in place of a stored NULL. The relay publishes the NULL.",
        )
    return "avro" if not is_json else "debezium-schemas" if converter.has_schemas else "debezium"


def _is_avro_default(name: str, value: str) -> bool:
    if name in _AVRO_DEFAULTS:
        return value == _AVRO_DEFAULTS[name]
    return value in ("", "false") or not _AVRO_EXTRAS.fullmatch(name)


def _registry(work: Translation, key: Converter, value: Converter) -> None:
    options, setting = value.options, f"{value.setting}.schema.registry.url"
    urls = options.get("schema.registry.url", "")
    if key.java_class == _AVRO and key.options.get("schema.registry.url", "") != urls:
        work.refuse(setting, "Keys have another registry, and the relay uses one for both.")
    found = [_REGISTRY.fullmatch(each.strip()) for each in urls.split(",")]
    if all(found):
        work.cdc["schema-registry"] = ",".join(each[1] + each[3] for each in found if each)
    else:
        work.note(setting, "It gives no plain URL. Set RELAY_SCHEMA_REGISTRY, or schema-registry.")
    logins = {f"{value.setting}.{name}": options[name] for name in _USER_INFO if options.get(name)}
    if found[0] and found[0][2]:
        logins[setting] = unquote(found[0][2])
    for name, login in logins.items():
        user, colon, _ = login.partition(":")
        if colon and not has_placeholder(user):
            work.cdc["schema-registry-user"] = user
        else:
            work.note(name, "It gives no plain user name. Set RELAY_SCHEMA_REGISTRY_USER.")
        work.note(name, "Put its password into RELAY_SCHEMA_REGISTRY_PASSWORD.")
    for name, text in options.items():
        is_known = name in ("schema.registry.url", *_USER_INFO) or text.upper() in ("USER_INFO", "URL")
        if name.startswith(("schema.registry.", "basic.auth.")) and not is_known:
            work.note(f"{value.setting}.{name}", "Not carried over. See the schema-registry-* options.")


def _names(work: Translation, *, is_avro: bool, has_schemas: bool) -> None:
    sanitizes = work.switch("sanitize.field.names", default=work.is_version_1 and is_avro)
    defaults = {"schema": "avro" if work.is_version_1 else "none", "field": "avro" if sanitizes else "none"}
    for kind, default in defaults.items():
        setting = f"{kind}.name.adjustment.mode"
        is_given = setting in work.remaining or kind == "field"
        mode = work.choice(setting, default, ("none", *_NAME_MODES))
        if is_avro:
            work.cdc[f"{kind}-name-mode"] = mode
        elif mode != "none" and is_given and (has_schemas or kind == "field"):
            work.refuse(setting, "The relay adjusts names only for Avro.")
