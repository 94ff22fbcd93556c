"""Log lines on standard error, plain or JSON."""

import logging
import sys
import traceback
from datetime import UTC, datetime

import orjson

from relay.core.redact import printable, redact


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        # A name or a record may hold control characters, which could fake a log line.
        message = printable(redact(record.getMessage()))
        if record.exc_info:
            lines = redact("".join(traceback.format_exception(*record.exc_info))).splitlines()
            message = "\n".join([message, *map(printable, lines)])
        if self._as_json:
            line = orjson.dumps({"time": time, "level": level, "message": message}).decode()
        else:
            line = f"{time} {level} {message}"
        # Looked up each time, because a progress bar swaps the stream to keep lines above itself.
        print(line, file=sys.stderr, flush=True)


def configure_logs(log_format: str, level: str) -> None:
    logging.basicConfig(handlers=[_Handler(log_format == "json")], level=logging.WARNING, force=True)
    logging.getLogger("relay").setLevel(level.upper())
    # The client reports every failed attempt. Our own line says it once, with the fix.
    logging.getLogger("relay.librdkafka").disabled = level != "debug"
