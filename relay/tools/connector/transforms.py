"""Connect's single message transforms: flat records, routing and the outbox router."""

from collections.abc import Callable
from functools import partial

from relay.cdc.topic_routing import Rewrite
from relay.formats.flat import AddedField
from relay.tools.connector.outbox_router import translate_outbox_router
from relay.tools.connector.translation import Translation

_DELETE_MODES = ("drop", "tombstone", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone")
# By delete.handling.mode and drop.tombstones, which Debezium had before 3.2.
_OLD_DELETE_MODES = {
    ("drop", True): "drop",
    ("drop", False): "tombstone",
    ("rewrite", True): "rewrite",
    ("rewrite", False): "rewrite-with-tombstone",
    ("none", True): "delete-to-tombstone",
}
_OUTBOX_ROUTER = "io.debezium.transforms.outbox.EventRouter"
_INSTEAD = {
    "Filter": "filter, with an SQL condition",
    "MaskField": "mask-column",
    "ReplaceField": "exclude-column",
    "ValueToKey": "key-columns",
}


def translate_transforms(work: Translation) -> None:
    aliases = work.names("transforms")
    for alias in aliases:
        start = f"transforms.{alias}."
        java_class = work.take(start + "type")
        if work.take(start + "predicate"):
            work.refuse(start + "predicate", "The relay applies a transform to all records or to none.")
        work.take(start + "negate")
        if java_class == _OUTBOX_ROUTER:
            translate_outbox_router(work, start)
            if len(aliases) > 1:
                work.refuse("transforms", "The relay cannot combine the outbox router with other transforms.")
        elif translate := _KNOWN.get(java_class):
            translate(work, start)
        else:
            instead = _INSTEAD.get(java_class.rpartition(".")[2].partition("$")[0], "transform, with Python")
            work.refuse(start + "type", f"The relay lacks this transform. The nearest option is {instead}.")
            work.take_all(start)
        for name in work.take_all(start):
            if name in ("replace.null.with.default", "plugin.version") or name.endswith("cache.size"):
                work.note(start + name, "Not needed.")
            else:
                work.refuse(start + name, "The relay has no such option for this transform.")
    for start in ("transforms.", "predicates"):
        for name in work.take_all(start):
            work.note(start + name, "No transform that the relay applies uses it.")


def _flatten(work: Translation, start: str) -> None:
    if "flatten" in work.cdc:
        work.refuse(start + "type", "The relay flattens records only once.")
    work.cdc |= {"flatten": True, "flat-deletes": _delete_mode(work, start)}
    for kind in ("field", "header"):
        prefix = work.take(f"{start}add.{kind}s.prefix", "__")
        for entry in work.names(f"{start}add.{kind}s"):
            field, _, name = entry.partition(":")
            is_usual = prefix == "__" and not name
            added = field if is_usual else f"{field}:{prefix}{name or field.replace('.', '_')}"
            work.add(f"add-{kind}", work.checked(f"{start}add.{kind}s", added, partial(_added_field, work)))
    for name in ("route.by.field", "drop.fields.header.name"):
        if work.take(start + name):
            work.refuse(start + name, "The relay has no such option for this transform.")
    # They count only with drop.fields.header.name.
    work.take_all(start + "drop.fields.")


def _added_field(work: Translation, text: str) -> None:
    if AddedField.parse(text).block == "transaction" and "transaction-metadata" not in work.cdc:
        raise ValueError("a field of the transaction needs provide.transaction.metadata.")


def _delete_mode(work: Translation, start: str) -> str:
    setting = start + "delete.tombstone.handling.mode"
    old = [
        name for name in (start + "delete.handling.mode", start + "drop.tombstones") if name in work.remaining
    ]
    handling = work.choice(start + "delete.handling.mode", "drop", ("rewrite", "none"))
    drops_tombstones = work.switch(start + "drop.tombstones", default=True)
    if work.remaining.get(setting) or not (old or work.is_version_1):
        if not work.remaining.get(setting):
            work.note(
                setting, "The default since Debezium 3.2 is assumed. Before that, flat-deletes was drop."
            )
        return work.choice(setting, "tombstone", _DELETE_MODES)
    for name in () if work.is_version_1 else old:
        work.note(name, "It is applied, although Debezium has ignored it since 3.2.")
    # Without tombstones, there are none to keep.
    drops_tombstones |= "no-tombstones" in work.cdc
    if mode := _OLD_DELETE_MODES.get((handling, drops_tombstones)):
        return mode
    work.refuse(
        start + "delete.handling.mode", "Debezium writes two tombstones for a delete, and the relay one."
    )
    return "delete-to-tombstone"


def _rule(work: Translation, regex: str, replacement: str) -> str | None:
    is_whole = work.remaining.get(regex) and replacement in work.remaining
    java, target = work.take(regex), work.take(replacement)
    if not is_whole:
        work.refuse(regex, f"Both it and its {replacement.rpartition('.')[2]} are needed.")
    python = work.regex(regex, java) if java else None
    rule = f"{python}=>{target}"
    return rule if is_whole and python and work.checked(replacement, rule, Rewrite.parse) else None


def _route(work: Translation, start: str) -> None:
    if rule := _rule(work, start + "regex", start + "replacement"):
        work.add("route", [rule])


def _merge(work: Translation, start: str) -> None:
    if "route" in work.cdc or "flatten" in work.cdc:
        work.refuse(start + "type", "The relay merges tables only before it flattens and routes.")
    keys = {}
    field = work.take(start + "key.field.name")
    if not work.switch(start + "key.enforce.uniqueness", default=True):
        field = "none"
    if field:
        keys["merge-key-field"] = field
    if work.remaining.get(start + "key.field.regex"):
        rule = _rule(work, start + "key.field.regex", start + "key.field.replacement")
        keys |= {"merge-key-value": rule} if rule and field != "none" else {}
    work.take_all(start + "key.field.re")
    if "merge" in work.cdc and keys != {
        name: value for name, value in work.cdc.items() if name.startswith("merge-")
    }:
        work.refuse(
            start + "type", "Its key settings differ from an earlier router's, and the relay has one set."
        )
    if rule := _rule(work, start + "topic.regex", start + "topic.replacement"):
        if "merge" in work.cdc:
            work.note(start + "type", "The relay does not merge a topic again that an earlier router made.")
        work.add("merge", [rule])
    work.cdc |= keys


_KNOWN: dict[str, Callable[[Translation, str], None]] = {
    "io.debezium.transforms.ExtractNewRecordState": _flatten,
    "io.debezium.transforms.UnwrapFromEnvelope": _flatten,
    "io.debezium.transforms.ByLogicalTableRouter": _merge,
    "io.debezium.transforms.ToLogicalTopicRouter": _merge,
    "org.apache.kafka.connect.transforms.RegexRouter": _route,
}
