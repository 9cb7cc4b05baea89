"""Hosts in network namespaces, wired to a hub that is a namespace too. The machine's own network is never touched."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.programs import program

HUB = "10.77.0.1"


def ip(*commands, inside=()):
    subprocess.run([*inside, program("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def in_hub():
    """Until the block ends, this thread and the programs that it starts see only the hub's network."""
    if not hasattr(os, "unshare"):
        _unable("this is not Linux")
    with Path("/proc/thread-self/ns/net").open() as usual:
        try:
            os.unshare(os.CLONE_NEWNET)
        except PermissionError as error:
            _unable(error.strerror)
        try:
            ip("link set lo up", f"address add {HUB}/32 dev lo")
            yield
        finally:
            os.setns(usual, os.CLONE_NEWNET)


def _unable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Network namespaces cannot be made: {reason}")


@dataclass(frozen=True)
class Host:
    """`inside` is what goes before a command to run it on this host."""

    name: str
    inside: list[str]

    def cut_off(self):
        ip(f"link set {self.name} down")

    def reconnect(self):
        ip(f"link set {self.name} up")


@contextmanager
def host(name, number):
    """Call it within the hub. The host has its own name and network, and shares the disk."""
    keeper = [program("unshare"), "--net", "--uts", "sh", "-c", f"hostname {name} && echo ready && cat"]
    with subprocess.Popen(keeper, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as namespaces:
        assert namespaces.stdout.readline() == "ready\n"
        inside = [program("nsenter"), "--target", str(namespaces.pid), "--net", "--uts"]
        ip(
            f"link add {name} type veth peer name uplink netns {namespaces.pid}",
            f"address add 10.77.{number}.1/24 dev {name}",
            f"link set {name} up",
        )
        ip(
            f"address add 10.77.{number}.2/24 dev uplink",
            "link set uplink up",
            f"route add {HUB} via 10.77.{number}.1",
            inside=inside,
        )
        yield Host(name, inside)
