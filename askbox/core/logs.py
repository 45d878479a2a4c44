"""Log records, as text for people or as JSON lines for collectors."""

import json
import logging
from datetime import UTC, datetime


def project_log(project_id: int | None) -> logging.LoggerAdapter[logging.Logger]:
    return logging.LoggerAdapter(logging.getLogger("askbox"), {"project": project_id})


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        project = getattr(record, "project", None)
        where = "" if project is None else f"Project {project}: "
        return f"{self.formatTime(record, '%H:%M:%S')} {where}{super().format(record)}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "project": getattr(record, "project", None),
            "message": record.getMessage(),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})
