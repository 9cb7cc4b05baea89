"""The faults. Each waits for a moment at which it can do harm."""

import signal
import threading
import time
from contextlib import suppress

import psutil

from tests.soak.control import now
from tests.soak.disks import filled
from tests.soak.site import FOLLOWER
from tests.support.programs import wait_for

# How many of each there are in a deck of 50.
DECK = {
    "engine killed": 15,
    "busy worker killed": 7,
    "idle worker killed": 1,
    "cluster killed": 2,
    "server killed": 2,
    "worker paused": 1,
    "source restarted": 5,
    "PostgreSQL target restarted": 4,
    "MariaDB target restarted": 3,
    "control database restarted": 4,
    "target disk filled": 3,
    "home disk filled": 3,
}
# These would end a paused worker before it could wake and try to commit, or hide that it does.
WAIT_FOR_A_PAUSE = {"idle worker killed", "cluster killed", "server killed", "worker paused"}


def send(processes, ending):
    """True if any of them was there to receive it."""
    received = False
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(ending)
            received = True
    return received


class Faults:
    def __init__(self, site, random):
        self.site, self.control, self.random = site, site.control, random
        self._last_fault = now()
        self._pause, self._paused_worker = None, None
        self._kinds = {
            "engine killed": self._kill_engine,
            "busy worker killed": lambda: send(self._worker(self._busy_job().worker), signal.SIGKILL),
            "idle worker killed": self._kill_idle_worker,
            "cluster killed": self._kill_cluster,
            "server killed": self._kill_server,
            "worker paused": self._pause_worker,
            "source restarted": lambda: self._restart(site.sources.database, "tables-"),
            "PostgreSQL target restarted": lambda: self._restart(site.targets["postgres"].database, "-postgres"),
            "MariaDB target restarted": lambda: self._restart(site.targets["mariadb"].database, "-mariadb"),
        }
        if site.control_server:
            self._kinds["control database restarted"] = lambda: self._restart(site.control_server, "")
        if site.target_disk.is_mount():
            self._kinds["target disk filled"] = lambda: self._fill(site.target_disk, "-lake", "-sqlite")
            self._kinds["home disk filled"] = lambda: self._fill(site.home_disk, "")

    def is_possible(self, kind):
        return kind in self._kinds

    def must_wait(self, kind):
        return kind in WAIT_FOR_A_PAUSE and self._pause is not None and self._pause.is_alive()

    def inject(self, kind):
        """A fault whose victim had just gone is tried again, so each one that is counted has struck."""
        wait_for(self._kinds[kind], 120, f"a victim for: {kind}")
        self._last_fault = now()

    def wait_for_pause(self):
        if self._pause:
            self._pause.join()

    def _busy_job(self, *names):
        """Keeps tasks going until a job is in an engine that is past its imports. Tasks with `names` come first."""
        began, started = time.monotonic(), 0
        while (waited := time.monotonic() - began) < 120:
            wanted = {task for task in self.site.tasks if waited > 4 or any(name in task for name in names or [""])}
            running = [job for job in self.control.running() if job.task in wanted]
            running = [job for job in running if job.worker != self._paused_worker]
            warm = self.control.workers_that_finished_a_job(self._last_fault) if running else ()
            if job := next((job for job in running if job.worker in warm), None):
                time.sleep(self.random.uniform(0, 0.04))
                return job
            if not running and time.monotonic() - started > 0.4:
                started, active = time.monotonic(), self.control.active_tasks()
                if FOLLOWER not in active:
                    self.site.start(FOLLOWER)
                if idle := sorted(wanted - active):
                    self.site.start(self.random.choice(idle))
            time.sleep(0.03)
        raise AssertionError("No job has run for two minutes")

    def _worker(self, name):
        return [each for each in self.site.processes() if name.endswith(f".{each.pid}")]

    def _with_command(self, module, parent):
        found = []
        for each in self.site.processes():
            with suppress(psutil.NoSuchProcess):
                if each.ppid() == parent and module in each.cmdline():
                    found.append(each)
        return found

    def _kill_engine(self):
        workers = self._worker(self._busy_job().worker)
        # The engine of a job that follows a log is a child of `serve`.
        parents = [self.site.server.process] if self.random.random() < 0.1 else workers
        return send([each for parent in parents for each in self._with_command("engine.child", parent.pid)], 9)

    def _kill_idle_worker(self):
        self._busy_job()
        wait_for(lambda: all(job.follows for job in self.control.running()), 90, "the workers to be idle")
        idle = self.control.workers_that_finished_a_job(self._last_fault) - {
            job.worker for job in self.control.running()
        }
        return bool(idle) and send(self._worker(self.random.choice(sorted(idle))), signal.SIGKILL)

    def _kill_cluster(self):
        self._busy_job()
        head = self._with_command("operate.cluster", self.site.server.process.pid)[-1]
        sentinel = [each for each in head.children() if each.children()]
        return send(self.random.choice([[head], sentinel, [head, *head.children(recursive=True)]]), signal.SIGKILL)

    def _kill_server(self):
        self._busy_job()
        server, family = self.site.server, self.site.processes()
        server.process.kill()
        if self.random.random() < 0.5:
            send(family, signal.SIGKILL)
        server.process.wait()
        wait_for(lambda: all(map(_has_ended, family)), 30, "the processes of a killed server to end")
        server.start()
        return True

    def _pause_worker(self):
        """It wakes once its job has been given to another worker. Other faults go on meanwhile."""
        job = self._busy_job()
        family = [each for worker in self._worker(job.worker) for each in (worker, *worker.children())]
        send(family, signal.SIGSTOP)
        if not (held := [each for each in self.control.running() if each.worker == job.worker]):
            send(family, signal.SIGCONT)
            return False

        def wake(late):
            # On SQLite, a worker paused within a transaction keeps everyone from taking its job.
            deadline = time.monotonic() + 40
            while time.monotonic() < deadline and self.control.is_held(held[0]):
                time.sleep(0.1)
            time.sleep(late)
            send(family, signal.SIGCONT)
            self._paused_worker = None
            self.control.close()

        self._paused_worker = job.worker
        self._pause = threading.Thread(target=wake, args=[self.random.uniform(0, 5)])
        self._pause.start()
        return True

    def _restart(self, database, name):
        """Half of the restarts are crashes."""
        self._busy_job(name)
        if self.random.random() < 0.5:
            database.daemon.process.send_signal(signal.SIGQUIT if database.kind == "postgres" else signal.SIGKILL)
            database.daemon.process.wait()
        database.daemon.stop()
        database.daemon.start()
        return True

    def _fill(self, disk, *names):
        self._busy_job(*names)
        with filled(disk, self.random.choice([0, 0, 8 << 10, 32 << 10, 128 << 10])):
            time.sleep(self.random.uniform(0.5, 1.5))
        return True


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
