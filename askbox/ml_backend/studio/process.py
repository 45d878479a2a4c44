"""Starting and stopping a Label Studio server of our own."""

import importlib.util
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import getproxies

import httpx
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.label_config.label_stream import LOCKING_FLAG
from askbox.ml_backend.studio import guard

HOST, EVERYWHERE = "127.0.0.1", "0.0.0.0"
START_SECONDS = 600  # the first start creates the database
STOP_SECONDS = 15
NO_TELEMETRY = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


class Login(BaseModel):
    format: int = 1
    email: str = "admin@askbox.localhost"
    password: str = Field(default_factory=lambda: secrets.token_urlsafe(12))
    token: str = Field(default_factory=lambda: secrets.token_hex(20))


@dataclass(frozen=True)
class LocalStudio:
    folder: Path
    url: str
    login: Login
    process: subprocess.Popen[bytes]

    @property
    def files(self) -> Path:
        """Label Studio serves local files from under this folder only."""
        return self.folder / "files"

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise AskboxError(f"Label Studio has stopped. See {self.folder / 'server.log'}.")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            self.check_running()
            try:
                httpx.get(f"{self.url}/health", trust_env=False).raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.5)
            else:
                return
        raise AskboxError(f"Label Studio did not start in time. See {self.folder / 'server.log'}.")


@contextmanager
def local_studio(
    folder: Path, port: int, host: str = HOST, network_guard: bool = False
) -> Iterator[LocalStudio]:
    """Returns as soon as the process exists; call `wait_until_ready` before using it."""
    if importlib.util.find_spec("label_studio") is None:
        raise AskboxError(
            "Label Studio is not installed. Run `uv pip install '.[studio]'` in askbox's folder."
        )
    folder = folder.expanduser().absolute()
    (folder / "files").mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    try:
        lock = FileLock(folder / "askbox.lock").acquire(blocking=False)
    except Timeout:
        raise AskboxError(f"Another `askbox up` is already using {folder}.") from None
    with lock, (folder / "server.log").open("wb") as log:
        _check_free(host, port)
        login = _login(folder / "login.json")
        options = {
            **NO_TELEMETRY,
            **({} if network_guard else guard.ALONE if host == HOST else guard.WITH_A_TEAM),
            "BASE_DATA_DIR": str(folder),
            "USERNAME": login.email,  # in the environment, since anyone can read a command line
            "PASSWORD": login.password,
            "USER_TOKEN": login.token,
            "DISABLE_SIGNUP_WITHOUT_LINK": "true",
            "LOCAL_FILES_SERVING_ENABLED": "true",
            "LOCAL_FILES_DOCUMENT_ROOT": str(folder / "files"),
            "HOST": "",
            "DJANGO_DB": "sqlite",
        }
        command = [sys.executable, "-m", "askbox.ml_backend.studio.tethered", "start"]
        command += ["--no-browser", "--enable-legacy-api-token"]
        command += ["--internal-host", host, "--port", str(port)]
        process = subprocess.Popen(
            command,
            env={
                **os.environ,
                **{f"LABEL_STUDIO_{name}": value for name, value in options.items()},
                LOCKING_FLAG: "true",
                "no_proxy": f"{HOST},{getproxies().get('no', '')}",  # for its calls to the backend
            },
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C must stop our backend first
        )
        with process:
            try:
                yield LocalStudio(
                    folder, f"http://{HOST if host == EVERYWHERE else host}:{port}", login, process
                )
            finally:
                process.terminate()
                try:
                    process.wait(STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()


def _login(path: Path) -> Login:
    if not path.exists():
        write_atomically(path, Login().model_dump_json(indent=2).encode(), private=True)
    try:
        return Login.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise AskboxError(f"{path} is damaged. Restore it from a backup.") from error


def _check_free(host: str, port: int) -> None:
    """Label Studio would silently move to the next port."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise AskboxError(
            f"Cannot use {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from error
