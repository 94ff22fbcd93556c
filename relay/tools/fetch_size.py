"""The client unpacks a whole fetch at once, so records that compress well are fetched in less at a time."""

import zlib

from relay.kafka.cluster import Cluster, Properties
from relay.kafka.offsets import Offsets
from relay.kafka.reader import FETCH_SIZE, Reader

_UNPACKED_BYTES = 4 * 1024 * 1024
# The smallest size that the client accepts. The broker sends one whole batch all the same.
_SMALLEST_FETCH = 1000
_SAMPLE_BYTES = 128 * 1024
_SAMPLE_RECORDS = 16
_TIMEOUT = 2.0
# However well its value compresses, a record's offset and length take about this many bytes.
_SMALLEST_RECORD = 4


def fitting_fetch(cluster: Cluster, topic: str, starts: Offsets, ends: Offsets) -> Properties:
    """The setting for a reader of this range, judged by its first records."""
    if "fetch.max.bytes" in cluster.properties or all(starts.get(each, 0) >= ends[each] for each in ends):
        return {}
    settings = {
        "auto.offset.reset": "earliest",
        "fetch.max.bytes": _SMALLEST_FETCH,
        "queued.min.messages": _SAMPLE_RECORDS,
        "fetch.wait.max.ms": 10,
    }
    values: list[bytes] = []
    with Reader(cluster, settings) as reader:
        reader.add(topic, starts, ends)
        while len(values) < _SAMPLE_RECORDS and sum(map(len, values)) < _SAMPLE_BYTES:
            if reader.done or reader.idle_seconds > _TIMEOUT:
                break
            values += [(each.value() or b"")[:_SAMPLE_BYTES] for each in reader.read(_SAMPLE_RECORDS, 0.1)]
    if not (sample := b"".join(values)):
        return {}
    ratio = len(sample) / max(len(zlib.compress(sample)), _SMALLEST_RECORD * len(values))
    return {"fetch.max.bytes": max(min(int(_UNPACKED_BYTES / ratio), FETCH_SIZE), _SMALLEST_FETCH)}
