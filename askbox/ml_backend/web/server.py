"""Running the backend: the HTTP server and its supervisor."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from waitress.server import create_server

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.detector.backbones.networks import Networks
from askbox.ml_backend.service.registration import address_file
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio.client import Studio
from askbox.ml_backend.web.app import MAX_REQUEST_BYTES, create_app


def listen(host: str, port: int, environment: Environment) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if (
            not ipaddress.ip_address(address[0]).is_loopback
            and not environment.askbox_backend_password
        ):
            raise AskboxError(
                f"Set ASKBOX_BACKEND_PASSWORD to listen on {host}, which others can reach."
            )
        return socket.create_server(address, family=family)
    except OSError as error:
        raise AskboxError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


@contextmanager
def running_backend(
    listener: socket.socket, studio: Studio, environment: Environment, networks: Networks
) -> Iterator[str]:
    """Yields the backend's URL on this machine."""
    supervisor, secret = (
        Supervisor(studio, environment, networks),
        environment.askbox_backend_password,
    )
    app = create_app(supervisor, secret.get_secret_value() if secret else None)
    server = create_server(
        app, sockets=[listener], threads=8, max_request_body_size=MAX_REQUEST_BYTES
    )
    threading.Thread(target=server.run, name="askbox-http", daemon=True).start()
    host, port = listener.getsockname()[:2]
    host = "127.0.0.1" if host == "0.0.0.0" else "::1" if host == "::" else host
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    write_atomically(address_file(studio), url.encode())
    supervisor.url = url
    supervisor.start()
    try:
        yield url
    finally:
        supervisor.stop()
