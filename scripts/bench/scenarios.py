"""Every scenario by name, in the order that lets neighbours share their data and a warm worker."""

from scripts.bench import (
    avro,
    cascades,
    cdc,
    commands,
    delay,
    enqueue,
    flat,
    masks,
    mirror,
    outbox,
    shapes,
    sink,
    tools,
)
from scripts.bench.arena import Scenario
from scripts.bench.events import Events

_SHAPES = {
    "narrow": shapes.NARROW,
    "wide": shapes.WIDE,
    "documents": shapes.DOCUMENTS,
    "tables": shapes.MANY_TABLES,
}

SCENARIOS: dict[str, Scenario] = {
    "outbox.drain": outbox.drain("Drain, 200-byte events", most_mb=150),
    "outbox.metrics": outbox.metrics_cost,
    "outbox.delay": delay.outbox,
    "outbox.floor": delay.kafka_alone,
    "outbox.idle": delay.idle,
    "outbox.retained": lambda arena: delay.idle(arena, retained=10 * arena.rows),
    "enqueue.targets": enqueue.scenario,
    **{
        f"cdc.{name}.{load}": cdc.capture(shape, load)
        for name, shape in _SHAPES.items()
        for load in cdc.LOADS
    },
    **{
        f"cdc.schemas.{load}": cdc.capture(
            shapes.NARROW,
            load,
            title=f"JSON with schemas, {cdc.LOADS[load]}",
            record_format="debezium-schemas",
        )
        for load in ("bulk", "snapshot")
    },
    **{f"cdc.avro.{load}": avro.beside_json(load) for load in ("bulk", "snapshot")},
    **{f"cdc.flat.{load}": flat.scenario(load) for load in ("bulk", "snapshot")},
    **{f"cdc.masks.{load}": masks.capture(load) for load in ("bulk", "snapshot")},
    "cdc.cascading": cascades.scenario,
    "cdc.delay": delay.cdc,
    "sink.verify": sink.verify,
    "sink.inserts": sink.inserts,
    "sink.mixed": sink.mixed,
    "sink.indexes": sink.indexed,
    "sink.delay": mirror.quiet_delay,
    "sink.transaction": mirror.huge_transaction,
    "tools.replay": tools.replay,
    "tools.produce": tools.produce,
    "tools.consume": tools.consume,
    "tools.short": commands.scenario,
    "untuned.tiny": outbox.drain("Outbox, 10-byte events", Events(size=10)),
    "untuned.large": outbox.drain("Outbox, 500 KB events", outbox.LARGE, share=0.002),
    "untuned.hot-key": outbox.drain("Outbox, one key", Events(keys=1)),
    "untuned.tables": cdc.capture(shapes.VERY_MANY_TABLES),
    "untuned.non-latin": cdc.capture(shapes.NON_LATIN),
    "untuned.decimals": cdc.capture(shapes.LONG_DECIMALS),
    "untuned.tenfold.outbox": outbox.drain("Outbox, ten times the size", share=10),
    "untuned.tenfold.cdc": cdc.capture(shapes.NARROW, title="Bulk inserts, ten times the size", share=10),
    "untuned.format": cdc.capture(
        shapes.NARROW, title="Bulk inserts, Debezium's format", record_format="debezium"
    ),
    "untuned.at-least-once.cdc": cdc.capture(
        shapes.NARROW, title="Bulk inserts, at least once", exactly_once=False
    ),
    "untuned.at-least-once.outbox": outbox.drain("Outbox, at least once", exactly_once=False),
}
