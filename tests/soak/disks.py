"""Small disks that can be filled."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def small_disk(folder, megabytes=768):
    """Where this user may mount nothing, the folder is an ordinary one, and `is_mount()` says so."""
    folder.mkdir()
    with suppress(FileNotFoundError):
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", folder], capture_output=True
        )
    try:
        yield folder
    finally:
        if folder.is_mount():
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, spare):
    """Leaves `spare` bytes, so that writes fail at different points."""
    assert disk.is_mount(), "Only a disk of the test's own may be filled"
    ballast = disk / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            while (free := shutil.disk_usage(disk).free) > spare:
                # A job may take some of the room first.
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), max(4096, (free - spare) // 2))
        yield
    finally:
        ballast.unlink(missing_ok=True)
