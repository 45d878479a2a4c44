"""A user's Label Studio project together with its work project, as askbox sees them."""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout
from PIL import Image

from askbox.core.depth import DisplayRange
from askbox.core.environment import Environment, home
from askbox.core.errors import AskboxError
from askbox.core.images import choose_display_range, decode
from askbox.core.logs import project_log
from askbox.core.progress import Track, silently
from askbox.label_config.classes import ClassTable, classes_of
from askbox.label_config.interface import Element, parse, read_interface
from askbox.label_config.label_stream import stream_path
from askbox.label_config.legacy import LegacyState, own_config, read_legacy_state
from askbox.label_config.pool import Contents
from askbox.label_config.state import State
from askbox.label_config.task_reading import read_tasks
from askbox.label_config.tasks import ProjectTasks
from askbox.label_config.work_project import config_for
from askbox.ml_backend.service.discovery import users_project
from askbox.ml_backend.service.image_files import examine
from askbox.ml_backend.service.ledger import Ledger
from askbox.ml_backend.service.store import StateStore
from askbox.ml_backend.service.sync import forget_progress, sync, synced_until
from askbox.ml_backend.service.warm_boxes import WarmBoxes
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.ml_backend.studio.fetch import TaskImages
from askbox.questions.interface import Interface
from askbox.questions.results import Json
from askbox.selectors.state import LoopState

JUST_ARRIVED = timedelta(minutes=1)  # since then, an image's file has hardly changed
STAMPING_SECONDS = 10  # in one sync; past them, an annotation gets its image's last known digest


class Project:
    """Takes the number of either project; `id` is the user's. `tasks` is empty until `sync`."""

    fields: Json
    work_fields: Json | None  # None unless the work project exists
    config: Element
    interface: Interface  # of the user's project
    state: State | None
    legacy: LegacyState | None  # until a project of askbox 0.2.0 has been upgraded

    def __init__(self, studio: Studio, project_id: int, environment: Environment) -> None:
        self.studio, self.environment = studio, environment
        self.id = users_project(studio, project_id)
        self.log, self._store = project_log(self.id), StateStore(studio, self.id)
        self.reload()
        self.tasks: ProjectTasks = read_tasks([], self.interface, self.classes)
        self.revision: object = None  # changes whenever `tasks` does
        self._digests: dict[str, str] = {}
        self._warm_boxes = WarmBoxes(studio, self.id)
        self.unshowable: set[str] = set()  # digests of reread files that need a rendition

    @property
    def folder(self) -> Path:
        # Ids repeat from one Label Studio to the next, and a server has many addresses.
        unique = hashlib.sha256(self.fields["created_at"].encode()).hexdigest()[:8]
        return home() / "projects" / f"{self.id}-{unique}"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.folder)

    @property
    def classes(self) -> ClassTable:
        return self.state.classes if self.state else classes_of(self.config)

    @property
    def display_range(self) -> DisplayRange | None:
        return self.state.display_range if self.state else None

    def adopt_display_range(self, chosen: DisplayRange | None) -> None:
        """Keeps it for good, unless the project has one."""

        def adopted(state: State) -> State:
            connected = self.state is not None and state.connected
            return state.changed(display_range=state.display_range or chosen, connected=connected)

        if chosen:
            self.change_state(adopted)

    @property
    def is_connected(self) -> bool:
        return self.state is not None and self.state.connected and self.legacy is None

    @property
    def work(self) -> Json:
        """The work project's fields. Raises AskboxError unless it is connected and there."""
        if problem := self.connection_problem:
            raise AskboxError(problem)
        assert self.work_fields
        return self.work_fields

    @property
    def connection_problem(self) -> str | None:
        command = f"Run `askbox connect {self.id}`"
        if self.legacy:
            return f"Project {self.id} was connected by askbox 0.2.0. {command} to upgrade it."
        if not self.is_connected:
            return f"Project {self.id} is not connected. {command}."
        if self.work_fields is None:
            return (
                f"The work project of project {self.id} has been deleted. {command} to rebuild it."
            )
        return None

    @property
    def label_stream(self) -> str:
        """The address at which annotators start."""
        return f"{self.studio.url}{stream_path(self.work['id'])}"

    def connected_state(self) -> State:
        if self.state is None or not self.is_connected:
            raise AskboxError(self.connection_problem)
        return self.state

    def lock(self, purpose: str) -> FileLock:
        """Keeps a command and a running backend from doing the same thing at once."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self.folder / f"{purpose}.lock")

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        """Holds the queue's lock, so that a running backend cannot publish meanwhile."""
        lock = self.lock("queue")
        try:
            held = lock.acquire(timeout=3)
        except Timeout:
            self.log.info("waiting for the running round to finish")
            held = lock.acquire()
        with held:
            self.reload()
            yield

    def latest_model_folder(self) -> Path | None:
        rounds = self.ledger.rounds()
        return self.model_folder(rounds[-1].number) if rounds else None

    @property
    def checkpoint_file(self) -> Path:
        """The state of its fine-tuned detector."""
        return self.folder / "models" / "finetuned.safetensors"

    def model_folder(self, round_number: int) -> Path:
        return self.folder / "models" / f"round-{round_number}"

    def reload(self) -> None:
        """Reads both projects' fields, and the state."""
        fields, state = self.studio.project(self.id), self._store.read()
        root, work = parse(fields["label_config"] or "<View/>"), None
        legacy, config = read_legacy_state(root), own_config(root)
        try:
            work = self.studio.project(state.work_project) if state and state.work_project else None
        except StudioError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
        self.interface, self.config, self.legacy = read_interface(config), config, legacy
        self.state = state or (legacy.upgraded(root) if legacy else None)
        self.fields, self.work_fields = fields, work

    def update(self, **fields: Any) -> None:
        self.studio.call("PATCH", f"projects/{self.id}/", fields)
        self.reload()

    def update_work(self, **fields: Any) -> None:
        assert self.work_fields
        self.work_fields = self.studio.call("PATCH", f"projects/{self.work_fields['id']}/", fields)

    def change_state(self, change: Callable[[State], State]) -> None:
        with self.lock("state"):
            self.reload()
            if (changed := change(self.state or State(classes=self.classes))) != self.state:
                self._store.write(changed)
                self.state = changed

    def sync(self, thorough: bool = False) -> None:
        """Reads what has changed in both projects' tasks, and follows a change of the classes."""
        with self.lock("sync"):
            self._copy_tasks(thorough)
            self._follow_classes()
            self._read_tasks()
            self._stamp()

    def _copy_tasks(self, thorough: bool) -> None:
        wanted = self.work_fields and self.work_fields["maximum_annotations"]
        if self.work_fields and wanted != self.ledger.note("answers_wanted"):
            # Label Studio has reset every task's overlap, and moved no time stamp.
            forget_progress(self.ledger, self.work_fields["id"])
            self.ledger.set_note("answers_wanted", wanted)
        # The work project comes first: if it says that an answer was copied, the copy must show.
        for fields in filter(None, (self.work_fields, self.fields)):
            sync(self.studio, fields["id"], self.ledger, thorough)

    def _stored_tasks(self) -> list[Json]:
        work = self.state.work_project if self.state else None
        return self.ledger.tasks(self.id) + (self.ledger.tasks(work) if work else [])

    def _follow_classes(self) -> None:
        if self.state is None or self.legacy:
            return
        planned = self.classes.following(self.config, "")
        if self.work_fields:
            now = self.work_fields["label_config"]
            if (config := config_for(self.id, self.config, planned, now)) != now:
                self.update_work(label_config=config)
        if planned != self.classes:
            self._copy_tasks(thorough=True)  # with every answer that was given under the old config
            times = (a["updated_at"] for task in self._stored_tasks() for a in task["annotations"])
            latest = max(times, default="")
            self.change_state(lambda s: s.changed(classes=s.classes.following(self.config, latest)))

    def _read_tasks(self) -> None:
        wanted = max((self.work_fields or self.fields)["maximum_annotations"], 1)
        ledger, work = self.ledger, self.state and self.state.work_project
        unreadable = {int(image) for image in ledger.note("unreadable", {})}
        source = ledger.note("revision"), self.interface, self.classes, wanted, unreadable, work
        if source != self.revision:
            self._digests = ledger.digests()
            contents = Contents(dict(self._digests), ledger.stamps(), unreadable)
            stored = self._stored_tasks()
            self.tasks = read_tasks(stored, self.interface, self.classes, contents, wanted)
            self.revision = source

    def _stamp(self) -> None:
        """Records which file each new annotation was made on, by reading that file now."""
        pool, deadline = self.tasks.pool, time.monotonic() + STAMPING_SECONDS
        unread = self.tasks.labels.keys() - pool.digests.keys()
        recently = synced_until(self.ledger, self.id, JUST_ARRIVED)
        new = {version: i for version, (i, at) in pool.unchecked.items() if at >= recently}
        unstamped = pool.unstamped | new
        images = {*unstamped.values(), *unread} - self.unreadable().keys()
        self.reread(sorted(images, reverse=True), deadline=deadline)
        digests = {version: self.images.digest(image) for version, image in unstamped.items()}
        self.ledger.add_stamps({version: digest for version, digest in digests.items() if digest})
        self._read_tasks()

    def reread(
        self,
        images: Sequence[int],
        track: Track = silently,
        description: str = "",
        deadline: float = math.inf,
    ) -> dict[int, str]:
        """Fetches the images, so that a changed file shows. Returns the readable ones' digests."""
        source = self.images
        files, reasons = examine(source, images, track, description, deadline)
        digests = {image: file.digest for image, file in files.items()}
        self.unshowable.update(file.digest for file in files.values() if file.needs_rendition)
        deep = [image for image, file in files.items() if file.is_deep]
        if deep and not self.display_range:
            pool = sorted(self.tasks.urls)
            self.adopt_display_range(choose_display_range(source.read, pool, also=deep))
        self.report_unreadable(reasons, mended=digests)
        return digests

    def verify(self, track: Track = silently) -> None:
        """Syncs, and checks that every answer still has the picture that it was given on."""
        self.sync(thorough=True)
        tasks = self.tasks
        checked = {*tasks.labels, *tasks.replaced, *tasks.annotated}
        self.reread(sorted(checked), track, "Checking images")
        self.sync()
        gone = self.tasks.labels.keys() & self.unreadable().keys()
        if lost := sorted(gone | self.tasks.replaced.keys()):
            # Their pictures may be behind other addresses. Known files are searched only once.
            others = self.tasks.urls.keys() - checked
            if lost == self.ledger.note("searched_for"):
                others -= self.tasks.pool.digests.keys()
            self.reread(sorted(others), track, "Finding moved images")
            self.ledger.set_note("searched_for", lost)
            self.sync()

    def loop_state(self, round_number: int = 0) -> LoopState:
        # Once an admin resets the hard switch, gains are measured afresh.
        recent = list(takewhile(lambda r: not r.hard_switch, reversed(self.ledger.rounds())))
        tasks, measured = self.tasks, [r for r in reversed(recent) if r.taught]
        pending = [part for ask in tasks.pending.values() for part in ask.parts]
        return LoopState(
            tasks.reader.classes.keys,
            sorted(tasks.urls.keys() - self.unreadable().keys()),
            tasks.answers,
            (self.state or State()).settings,
            skipped=tasks.skipped,
            groups=tasks.pool.groups,
            warm_boxes=self._warm_boxes.of(self.state or State(), tasks, self.ledger),
            round=round_number,
            pending=[ask for ask in pending if not tasks.is_moot(ask)],
            curve=[(r.human_seconds, r.estimate.map50) for r in measured if r.estimate],
            overruled=tasks.overruled,
        )

    @property
    def images(self) -> TaskImages:
        hosts = self.environment.image_hosts
        return TaskImages(self.studio, hosts, self.tasks.urls, self._digests, self.add_digests)

    def add_digests(self, digests: dict[str, str]) -> None:
        self.ledger.add_digests(digests)
        self._digests.update(digests)

    def picture(self, image: int) -> Image.Image:
        return decode(self.images.read(image), to_8_bits=self.display_range)

    def unreadable(self) -> dict[int, str]:
        """Why images could not be read, by task id."""
        noted = self.ledger.note("unreadable", {})
        return {int(image): why for image, why in noted.items() if int(image) in self.tasks.urls}

    def report_unreadable(self, reasons: Mapping[int, str], mended: Collection[int] = ()) -> None:
        noted = {image: why for image, why in self.unreadable().items() if image not in mended}
        for image in reasons.keys() - noted.keys():
            self.log.warning("task %d: image skipped: %s", image, reasons[image])
        self.ledger.set_note(
            "unreadable", {str(image): why for image, why in {**noted, **reasons}.items()}
        )
