"""Accounts for each setting that became no option. The first rule that matches its name holds."""

import re

from relay.tools.connector.translation import Translation

# The relay does what these values ask for. Any other would change the records.
_FIXED = {
    "enable.time.adjuster": ("true",),
    "include.query": ("false",),
    "include.schema.comments": ("false",),
    "skip.messages.without.change": ("false",),
    "table.ignore.builtin": ("true",),
    "source.struct.version": ("v2",),
    "sourceinfo.struct.maker": ("io.debezium.connector.mysql.mysqlsourceinfostructmaker",),
    "transaction.metadata.factory": ("io.debezium.pipeline.txmetadata.defaulttransactionmetadatafactory",),
    "snapshot.query.mode": ("select_all",),
    "snapshot.events.as.inserts": ("false",),
    "topic.naming.strategy": (
        "io.debezium.schema.schematopicnamingstrategy",
        "io.debezium.schema.defaulttopicnamingstrategy",
    ),
}
_HISTORY = "The relay needs no schema history, since the binlog has each row's columns."
_IGNORED = "Debezium's MySQL connector does not read it."
_NOTES = {
    r"\W.*|_.*|database\.dbname|schema\.(include|exclude)\.list": _IGNORED,
    r"(schema\.history|database\.history)(\..*)?": _HISTORY,
    r"(topic\.)?heartbeat\..*": "The relay needs no heartbeats, and writes no heartbeat topic.",
    r"(signal|incremental\.snapshot)\..*|read\.only": "The relay takes no signals. Use `relay resnapshot`.",
    r"(notification|openlineage|custom|statistics)\..*": "The relay has `relay status` and metrics instead.",
    r"errors\..*|(event\..*\.failure|inconsistent\.schema)\.handling\.mode": (
        "The relay waits out an outage, and stops at a change that it cannot publish."
    ),
    r"topic\.creation\..*": "Existing topics keep their settings. New ones get the broker's defaults.",
    r"extended\.headers\.enabled": "The relay writes no __debezium.context headers.",
    r"database\.(server|connection)Time[Zz]one": "The relay reads every TIMESTAMP in UTC.",
    r"(tasks|snapshot|max|min|poll|connect|connection|binlog|query|offset|offsets|retriable|streaming|executor"
    r"|guardrail|memory|internal|legacy|exactly\.once|transaction\.boundary|admin|consumer|config|use|unavailable"
    r"|topic\.cache|connector|gtid\.(new|ignore|source\.filter))(\..*)?|database\.server\.id.*": (
        "This tunes Connect or Debezium, and the relay does not need it."
    ),
    r"(database|driver)\.(?!.*(?i:clude|list))[\w.]+": "The relay does not use the JDBC driver.",
}
# A name like these may be a mask or a filter, if only a misspelt one or another release's.
_MAY_SHAPE_RECORDS = re.compile(
    r"(?i)^(columns?|tables?|database|datatype|message.key|field|schema|topic|gtid|skip|post)\W"
    r"|mask|hash|filter|clude|list$|handling|transform|convert"
)


def account_for_leftovers(work: Translation) -> None:
    for setting, value in work.take_all("").items():
        if not value or value.lower() in _FIXED.get(setting, ()):
            continue
        text = next((text for names, text in _NOTES.items() if re.fullmatch(names, setting, re.DOTALL)), None)
        if setting in _FIXED or (not text and _MAY_SHAPE_RECORDS.search(setting)):
            work.refuse(setting, "The relay has no such option, and it may change the records.")
        else:
            work.note(setting, text or _IGNORED)
