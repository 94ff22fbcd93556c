"""Create the outbox, its owner and the table of events set aside."""

from alembic.operations import Operations

revision = "0001"
down_revision = None

_OPTIONS = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin"


def statements(max_event_bytes: int) -> list[str]:
    # MySQL commits each statement by itself, so a run that was cut short must be able to start again.
    return [
        f"""CREATE TABLE IF NOT EXISTS outbox (
    id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
    event_id VARCHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT (UUID()),
    aggregate_type VARCHAR(200) NOT NULL,
    aggregate_id VARCHAR(255) NOT NULL,
    event_type VARCHAR(255) NOT NULL,
    payload LONGBLOB,
    headers JSON,
    topic VARCHAR(249),
    created_at DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
    size INT UNSIGNED GENERATED ALWAYS AS (
        LENGTH(event_id) + LENGTH(aggregate_type) + LENGTH(aggregate_id) + LENGTH(event_type)
        + IFNULL(LENGTH(payload), 0) + IFNULL(LENGTH(headers), 0) + IFNULL(LENGTH(topic), 0)
    ) STORED,
    max_size INT UNSIGNED NOT NULL DEFAULT {max_event_bytes:d},
    PRIMARY KEY (id),
    CONSTRAINT outbox_not_empty CHECK (event_id <> '' AND aggregate_id <> '' AND event_type <> ''),
    CONSTRAINT outbox_aggregate_type_is_legal_in_topic CHECK (
        aggregate_type <> '' AND NOT REGEXP_LIKE(aggregate_type, '[^A-Za-z0-9._-]')
    ),
    CONSTRAINT outbox_topic_is_legal CHECK (
        topic IS NULL OR (topic NOT IN ('', '.', '..') AND NOT REGEXP_LIKE(topic, '[^A-Za-z0-9._-]'))
    ),
    CONSTRAINT outbox_topic_is_not_reserved CHECK (
        topic IS NULL OR (LEFT(topic, 6) <> 'relay.' AND LEFT(topic, 2) <> '__')
    ),
    CONSTRAINT outbox_header_names_have_no_nul CHECK (
        headers IS NULL OR LOCATE(x'5C7530303030', CAST(JSON_KEYS(headers) AS BINARY)) = 0
    ),
    CONSTRAINT outbox_headers_are_strings CHECK (
        headers IS NULL
        OR JSON_SCHEMA_VALID('{{"type": "object", "additionalProperties": {{"type": "string"}}}}', headers)
    ),
    CONSTRAINT outbox_headers_are_not_id_or_type CHECK (
        headers IS NULL OR NOT JSON_CONTAINS_PATH(headers, 'one', '$.id', '$.type')
    ),
    CONSTRAINT outbox_size_limit CHECK (size <= max_size)
) {_OPTIONS}""",
        f"""CREATE TABLE IF NOT EXISTS outbox_owner (
    id TINYINT NOT NULL,
    name VARCHAR(200) NOT NULL,
    token CHAR(36) NOT NULL,
    has_published BOOL NOT NULL DEFAULT 0,
    PRIMARY KEY (id),
    CONSTRAINT outbox_owner_is_one_row CHECK (id = 1)
) {_OPTIONS}""",
        f"""CREATE TABLE IF NOT EXISTS outbox_set_aside (
    id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
    outbox_id BIGINT UNSIGNED NOT NULL,
    event_id VARCHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    aggregate_type VARCHAR(200) NOT NULL,
    aggregate_id VARCHAR(255) NOT NULL,
    event_type VARCHAR(255) NOT NULL,
    payload LONGBLOB,
    headers JSON,
    topic VARCHAR(249),
    created_at DATETIME(6) NOT NULL,
    reason TEXT NOT NULL,
    set_aside_at DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
    PRIMARY KEY (id),
    CONSTRAINT outbox_set_aside_event UNIQUE (outbox_id, event_id)
) {_OPTIONS}""",
    ]


def upgrade(op: Operations, max_event_bytes: int) -> None:
    for statement in statements(max_event_bytes):
        op.execute(statement)
