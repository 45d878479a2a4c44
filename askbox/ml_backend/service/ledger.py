"""One project's local records, in SQLite: a copy of its tasks, its rounds and its status."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.evaluation.stats import Estimate
from askbox.evaluation.summary import RoundSummary
from askbox.ml_backend.service.schedule import Learned
from askbox.questions.results import Json

# Format 2 had no validation tasks, and its rounds no intervals. Format 1 also had no stamps, and
# only one project's tasks, which are read again.
LEDGER_FORMAT = 3
SCHEMA = f"""
DROP TABLE IF EXISTS tasks;
CREATE TABLE IF NOT EXISTS project_tasks (
    project INTEGER, id INTEGER, body TEXT NOT NULL, PRIMARY KEY (project, id)
);
CREATE TABLE IF NOT EXISTS stamps (annotation TEXT PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rounds (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS digests (image TEXT PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, body TEXT NOT NULL);
PRAGMA user_version = {LEDGER_FORMAT};
"""


class RoundRecord(Learned, frozen=True):
    number: int
    map50: float | None
    hard_switch: bool
    predraw_from: float | None  # the score from which the model's boxes are worth showing
    seconds: float  # to train, select and publish
    error: float | None = None  # the standard error of map50
    low: float | None = None  # these two are its 90% interval
    high: float | None = None
    drift: float = 0  # see Estimate

    @staticmethod
    def fields_of(estimate: Estimate | None) -> dict[str, Any]:
        return {**asdict(estimate), "error": estimate.error} if estimate else {"map50": None}

    @property
    def estimate(self) -> Estimate | None:
        """None also for a round of an earlier askbox, whose figure was measured in another way."""
        if self.map50 is None or self.low is None or self.high is None:
            return None
        return Estimate(self.map50, self.low, self.high, self.drift)

    def __str__(self) -> str:
        estimate = self.estimate
        measured = f"validation mAP {estimate}" if estimate else "too few boxed images to validate"
        return f"round {self.number} published in {self.seconds:.0f} s; {measured}"


class Ledger:
    """Each call opens its own connection, so threads and processes can share a ledger."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "ledger.sqlite"

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                (found,) = db.execute("PRAGMA user_version").fetchone()
                if found < LEDGER_FORMAT:
                    db.executescript(SCHEMA)
                elif found != LEDGER_FORMAT:
                    raise from_newer_askbox(f"{self.path} was written by")
                yield db
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self.path.unlink(missing_ok=True)
            raise AskboxError(
                f"{self.path} was damaged. The next try rebuilds it from Label Studio."
            ) from error

    def note(self, name: str, default: Any = None) -> Any:
        with self._transaction() as db:
            row = db.execute("SELECT body FROM notes WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set_note(self, name: str, value: Any) -> None:
        if self.note(name) != value:
            with self._transaction() as db:
                db.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    def tasks(self, project: int) -> list[Json]:
        query = "SELECT body FROM project_tasks WHERE project = ? ORDER BY id"
        with self._transaction() as db:
            return [json.loads(body) for (body,) in db.execute(query, [project])]

    def task_ids(self, project: int) -> set[int]:
        query = "SELECT id FROM project_tasks WHERE project = ?"
        with self._transaction() as db:
            return {task for (task,) in db.execute(query, [project])}

    def update_tasks(
        self, project: int, changed: Iterable[Json] = (), deleted: Iterable[int] = ()
    ) -> None:
        with self._revision() as db:
            db.executemany(
                "INSERT INTO project_tasks VALUES (?, ?, ?)"
                " ON CONFLICT DO UPDATE SET body = excluded.body WHERE body != excluded.body",
                [(project, task["id"], json.dumps(task)) for task in changed],
            )
            db.executemany(
                "DELETE FROM project_tasks WHERE project = ? AND id = ?",
                [(project, task) for task in deleted],
            )

    @contextmanager
    def _revision(self) -> Iterator[sqlite3.Connection]:
        """A transaction that gives the note "revision" a new value if it changes anything."""
        with self._transaction() as db:
            before = db.total_changes
            yield db
            if db.total_changes > before:
                db.execute("REPLACE INTO notes VALUES ('revision', random())")

    def rounds(self) -> list[RoundRecord]:
        with self._transaction() as db:
            rows = db.execute("SELECT body FROM rounds ORDER BY number").fetchall()
        return [RoundRecord.model_validate_json(body) for (body,) in rows]

    def add_round(self, record: RoundRecord) -> None:
        with self._transaction() as db:
            db.execute(
                "REPLACE INTO rounds VALUES (?, ?)", [record.number, record.model_dump_json()]
            )

    def summary(self) -> RoundSummary:
        return RoundSummary.model_validate(self.note("insight", {}))

    def digests(self) -> dict[str, str]:
        with self._transaction() as db:
            return dict(db.execute("SELECT image, digest FROM digests"))

    def add_digests(self, digests: dict[str, str]) -> None:
        with self._revision() as db:
            db.executemany(
                "INSERT INTO digests VALUES (?, ?)"
                " ON CONFLICT DO UPDATE SET digest = excluded.digest"
                " WHERE digest != excluded.digest",
                digests.items(),
            )

    def stamps(self) -> dict[str, str]:
        with self._transaction() as db:
            return dict(db.execute("SELECT annotation, digest FROM stamps"))

    def add_stamps(self, stamps: dict[str, str]) -> None:
        with self._revision() as db:
            db.executemany("INSERT OR IGNORE INTO stamps VALUES (?, ?)", stamps.items())
