"""The log as JSON lines: one object for each record, with the fields of its `extra`."""

import json
import logging
from datetime import UTC, datetime

from modelyard import tasks

# Only these are taken from a record, so that no library's `extra` can bring a body or a header along.
_FIELDS = (
    *("request_id", "trace_id", "method", "path", "status", "duration_ms"),
    *("client", "listener", "service", "pod"),
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name in _FIELDS if (value := getattr(record, name, "")) != ""}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def start_logging(*, json_lines: bool) -> None:
    tasks.start_logging()
    if json_lines:
        logging.captureWarnings(True)
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JsonFormatter())
