"""A TCP proxy in front of one of the throwaway servers, to cut connections in mid-transfer."""

import socket
import socketserver
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest


class Proxy(socketserver.ThreadingTCPServer):
    """Cuts each connection once it has carried `cut_after` bytes in one direction. None lets everything through."""

    daemon_threads = True

    def __init__(self, server, cut_after):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream_port, self.cut_after, self.cuts = server.port, cut_after, 0
        self.port = self.server_address[1]
        self.behind = replace(server, port=self.port)
        self.url, self.settings = self.behind.url, self.behind.settings


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            replies = threading.Thread(target=self.pump, args=(upstream, self.request), daemon=True)
            replies.start()
            self.pump(self.request, upstream)
            replies.join()

    def pump(self, source, sink):
        carried = 0
        with suppress(OSError):
            while chunk := source.recv(65536):
                limit = self.server.cut_after
                if limit is not None and carried + len(chunk) > limit:
                    self.server.cuts += 1
                    sink.sendall(chunk[: max(limit - carried, 0)])
                    break
                sink.sendall(chunk)
                carried += len(chunk)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy():
    """`proxy(postgres, cut_after=50_000).settings` reach the same database, bucket or folder through a proxy."""
    with ExitStack() as stack:

        def start(server, cut_after=None):
            started = stack.enter_context(Proxy(server, cut_after))
            threading.Thread(target=started.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(started.shutdown)
            return started

        yield start
