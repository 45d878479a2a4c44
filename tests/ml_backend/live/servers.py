"""Small servers on loopback, beside Label Studio."""

import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from redis import Redis, RedisError

from tests.ml_backend.live.support import eventually

HOP_BY_HOP = ("connection", "content-encoding", "content-length", "transfer-encoding")


@contextmanager
def http_server(respond):
    """`respond` maps an httpx request to a response, or to None to hang up. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = httpx.Request(
                self.command, url + self.path, headers=self.headers.items(), content=body
            )
            if (response := respond(request)) is None:
                return
            with suppress(ConnectionError):
                self.send_response_only(response.status_code)
                for name, value in response.headers.items():
                    if name not in HOP_BY_HOP:
                        self.send_header(name, value)
                if self.command == "HEAD":
                    self.send_header("content-length", len(response.content))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(response.content)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


class Relay:
    """Stands between askbox and Label Studio. Set `fault` to handle the requests instead."""

    def __init__(self, studio_url):
        self.port, self.client = (
            httpx.URL(studio_url).port,
            httpx.Client(trust_env=False, timeout=120),
        )
        self.fault = None

    def forward(self, request):
        request.url = request.url.copy_with(port=self.port)
        return self.client.send(request)

    def __call__(self, request):
        return (self.fault or self.forward)(request)


@contextmanager
def redis_server(port):
    command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""]

    def answers():
        with suppress(RedisError):
            return Redis("127.0.0.1", port).ping()

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(answers, "Redis")
            yield
        finally:
            process.kill()


def has_s3_server():
    command = ["rclone", "serve", "s3", "--help"]
    return (
        shutil.which("rclone")
        and b"auth-key" in subprocess.run(command, capture_output=True).stdout
    )


@contextmanager
def s3_server(folder, port):
    """rclone's, which checks signatures. Each subfolder is a bucket. Yields a storage's fields."""
    command = ["rclone", "serve", "s3", folder, "--addr", f"127.0.0.1:{port}"]

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [*command, "--auth-key", "accesskey,secretkey"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            eventually(answers, "the S3 server")
            keys = {"aws_access_key_id": "accesskey", "aws_secret_access_key": "secretkey"}
            yield {"s3_endpoint": f"http://127.0.0.1:{port}", "region_name": "local", **keys}
        finally:
            process.kill()
