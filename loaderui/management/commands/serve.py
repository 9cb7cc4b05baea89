import logging
import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

import psutil
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from loaderui import home
from operate.management.serving import open_station
from operate.processes import Tethered, own_environment, python
from operate.request import Request
from operate.start import start
from tasks import examples

logger = logging.getLogger(__name__)

EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Command(BaseCommand):
    help = "Run the web server, the workers and the scheduler. Example: serve --port 8080"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. The default is loopback.")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-examples", action="store_true", help="Install no examples at the first start.")

    def handle(self, *arguments: Any, host: str, port: int, no_examples: bool, **options: Any) -> None:
        # Before the first start is used up, since only that one shows the password and installs the examples.
        address = _free_address(host, port)
        first = home.prepare(sys.stdout)
        web = _web_server(host, address, port)
        try:
            with open_station() as station:
                for task in examples.install() if first and not no_examples else ():
                    start(task, Request(), "first start")
                local = EVERY_ADDRESS.get(address, address)
                while not (station.closing.wait(0.05) or _listens(local, port)):
                    if not web.is_running:
                        raise CommandError("The web server could not start.", returncode=2)
                url = settings.PUBLIC_URL or f"http://{f'[{local}]' if ':' in local else local}:{port}"
                print(f"LoaderUI is at {url}/ (Ctrl-C ends it).", flush=True)
                while not station.closing.wait(1):
                    if not web.is_running:
                        logger.error("The web server ended. Starting another.")
                        web.kill()
                        web = _web_server(host, address, port)
                web.process.terminate()
            web.wait(3)
        finally:
            web.kill()


def _free_address(host: str, port: int) -> str:
    """The web server shares ports with other listeners, so it would not notice that this one is taken."""
    try:
        if not 0 < port < 65536:
            raise OSError(0, "ports go from 1 to 65535")
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server((str(address[0]), port), family=family).close()
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise CommandError(f"Cannot listen on {host} port {port}: {reason}.", returncode=2) from None
    return str(address[0])


def _listens(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=1).close()
    except OSError:
        return False
    return True


def _web_server(host: str, address: str, port: int) -> Tethered:
    names = {host, address}
    if address in EVERY_ADDRESS:
        found = (each for card in psutil.net_if_addrs().values() for each in card)
        names = {each.address for each in found if each.family in (socket.AF_INET, socket.AF_INET6)}
    allowed = [os.environ.get("LOADERUI_ALLOWED_HOSTS", ""), *(f"[{name}]" if ":" in name else name for name in names)]
    processes = min(4, max(1, (os.process_cpu_count() or 1) // 2))
    command = python(
        "granian",
        *("--interface=wsgi", f"--host={address}", f"--port={port}", f"--workers={processes}", "--blocking-threads=8"),
        *("--log-level=error", "--no-ws", "--respawn-failed-workers", "--workers-kill-timeout=2"),
        "loaderui.wsgi:application",
    )
    return Tethered(command, env=own_environment() | {"LOADERUI_ALLOWED_HOSTS": " ".join(allowed)})
