"""Names and limits of the outbox's tables, for code that must not load SQLAlchemy."""

OUTBOX = "outbox"
OWNER = "outbox_owner"
SET_ASIDE = "outbox_set_aside"
VERSION = "outbox_version"
TABLE_NAMES = frozenset({OUTBOX, OWNER, SET_ASIDE, VERSION})

# The newest migration. Tables that an application created have no version until `relay migrate` adopts them.
SCHEMA_VERSION = "0001"

# In characters. An aggregate type leaves room in a topic's name for the text around it.
MAX_LENGTHS = {"event_id": 36, "aggregate_type": 200, "aggregate_id": 255, "event_type": 255, "topic": 249}

RESERVED_TOPIC_PREFIXES = ("relay.", "__")

# A stock broker takes 1,048,588 bytes, which must also hold the record's framing.
DEFAULT_MAX_EVENT_BYTES = 1_000_000
LOWEST_MAX_EVENT_BYTES = 1024
HIGHEST_MAX_EVENT_BYTES = 100_000_000

# Carries the aggregate's type where the topic is not the default one, whose name shows it.
AGGREGATE_TYPE_HEADER = "relay.aggregate-type"
