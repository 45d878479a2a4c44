"""One Label Studio project, as askbox sees it."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from PIL import Image

from askbox.core.environment import Environment, home
from askbox.core.errors import AskboxError
from askbox.core.images import decode
from askbox.core.logs import project_log
from askbox.core.settings import Settings
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.state import State, read_state
from askbox.label_config.templates import wrap
from askbox.label_config.work import NO_IMAGE, Work, read_work
from askbox.ml_backend.service.ledger import Ledger
from askbox.ml_backend.service.sync import sync
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.studio.fetch import TaskImages
from askbox.questions.interface import Interface
from askbox.questions.results import Json
from askbox.selectors.state import LoopState

BACKEND_TITLE = "askbox"


class Project:
    """`work` is empty until the first `sync`."""

    fields: Json
    interface: Interface
    state: State | None

    def __init__(self, studio: Studio, project_id: int, environment: Environment) -> None:
        self.studio, self.id, self.environment = studio, project_id, environment
        self.log = project_log(project_id)
        self.reload()
        self.work = Work()
        self.revision: object = None  # changes whenever `work` does
        self._digests: dict[str, str] = {}

    @property
    def folder(self) -> Path:
        # Ids repeat from one Label Studio to the next, and a server has many addresses.
        unique = hashlib.sha256(self.fields["created_at"].encode()).hexdigest()[:8]
        return home() / "projects" / f"{self.id}-{unique}"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.folder)

    @property
    def is_connected(self) -> bool:
        return self.state is not None and self.state.connected

    def connected_state(self) -> State:
        if self.state is None or not self.state.connected:
            raise AskboxError(
                f"Project {self.id} is not connected. Run `askbox connect {self.id}`."
            )
        return self.state

    def lock(self, purpose: str) -> FileLock:
        """Keeps a command and a running backend from doing the same thing at once."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self.folder / f"{purpose}.lock")

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        """Keeps a running backend away from the queue meanwhile."""
        lock = self.lock("queue")
        try:
            held = lock.acquire(timeout=3)
        except Timeout:
            self.log.info("waiting for the running round to finish")
            held = lock.acquire()
        with held:
            self.reload()
            yield

    @property
    def images(self) -> TaskImages:
        hosts = self.environment.image_hosts
        return TaskImages(self.studio, hosts, self.work.urls, self._digests, self.add_digests)

    def add_digests(self, digests: dict[str, str]) -> None:
        self.ledger.add_digests(digests)
        self._digests.update(digests)

    def latest_model_folder(self) -> Path | None:
        rounds = self.ledger.rounds()
        return self.model_folder(rounds[-1].number) if rounds else None

    def model_folder(self, round_number: int) -> Path:
        return self.folder / "models" / f"round-{round_number}"

    def reload(self) -> None:
        self.fields = self.studio.project(self.id)
        root = parse(self.fields["label_config"] or "<View/>")
        self.interface, self.state = read_interface(root), read_state(root)

    def update(self, **fields: Any) -> None:
        self.studio.call("PATCH", f"projects/{self.id}/", fields)
        self.reload()

    def sync(self) -> None:
        with self.lock("sync"):
            sync(self.studio, self.id, self.ledger)
            source = (
                self.ledger.note("revision"),
                self.interface,
                self.fields["maximum_annotations"],
            )
            if source != self.revision:
                self.work = read_work(self.ledger.tasks(), self.interface, max(source[2], 1))
                self.revision, self._digests = source, self.ledger.digests()

    def change_state(self, change: Callable[[State], State]) -> None:
        """Also brings our tags into line with the project's classes."""
        with self.lock("state"):
            self.reload()
            config = wrap(self.fields["label_config"], change(self.state or State()))
            if config != self.fields["label_config"]:
                self.update(label_config=config)

    def change_settings(self, changes: Mapping[str, Any]) -> Settings:
        """Returns those in force. A bad value stops it before anything changes."""
        self.connected_state().with_settings(changes)
        self.adopt_extra_params()
        if changes:
            self.change_state(lambda state: state.with_settings(changes))
        return self.connected_state().settings

    def backends(self) -> list[Json]:
        """Label Studio calls each backend's /setup to answer this, so do not poll it."""
        listed: list[Json] = self.studio.call("GET", "ml/", project=self.id)
        return listed

    def our_backend(self) -> Json | None:
        """The one with our title or, whatever an admin called it, with our model versions."""
        ours = (
            backend
            for backend in self.backends()
            if backend["title"] == BACKEND_TITLE
            or str(backend["model_version"]).startswith(BACKEND_TITLE)
        )
        return next(ours, None)

    def adopt_extra_params(self) -> str | None:
        """Takes over edits from the model settings. Returns what is wrong with them, if so."""
        state, backend = self.connected_state(), self.our_backend()
        typed, changed, problem = backend and backend["extra_params"], False, None
        try:
            changed = backend is not None and state.with_extra_params(typed) != state
        except AskboxError as error:
            problem = f"The model settings in Label Studio are ignored: {error}."
        if changed:
            self.change_state(lambda latest: latest.with_extra_params(typed))
        self.ledger.set_note("settings_error", problem)
        return problem

    def loop_state(self, round_number: int = 0) -> LoopState:
        # Once an admin resets the hard switch, gains are measured afresh.
        recent = list(
            takewhile(lambda record: not record.hard_switch, reversed(self.ledger.rounds()))
        )
        pending = [part for ask in self.work.pending.values() for part in ask.parts]
        measured = [r for r in reversed(recent) if r.taught]
        return LoopState(
            self.interface.classes,
            sorted(self.work.urls.keys() - self.unreadable().keys()),
            self.work.answers,
            (self.state or State()).settings,
            skipped=[ask for ask in self.work.skipped if ask.image != NO_IMAGE],
            round=round_number,
            pending=[ask for ask in pending if not self.work.is_moot(ask)],
            curve=[(r.human_seconds, r.map50) for r in measured if r.map50 is not None],
            overruled=self.work.overruled,
        )

    def picture(self, image: int) -> Image.Image:
        return decode(self.images.read(image))

    def unreadable(self) -> dict[int, str]:
        """Why images could not be read, by task id."""
        noted = self.ledger.note("unreadable", {})
        return {
            int(image): reason for image, reason in noted.items() if int(image) in self.work.urls
        }

    def report_unreadable(self, reasons: Mapping[int, str], mended: Collection[int] = ()) -> None:
        noted = {image: why for image, why in self.unreadable().items() if image not in mended}
        for image in reasons.keys() - noted.keys():
            self.log.warning("task %d: image skipped: %s", image, reasons[image])
        self.ledger.set_note(
            "unreadable", {str(image): why for image, why in {**noted, **reasons}.items()}
        )
