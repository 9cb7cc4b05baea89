import json
import os
import re
import signal
import socket
import urllib.request

import psutil

from tests.runtime.tasks import loader, single
from tests.runtime.test_groups import ENDLESS
from tests.support.programs import wait_for

# One process answers a test's questions, since each new one would cost a second.
CONSOLE = """
import json, sys
from operate.models import *
from operate.request import Request
from operate.start import start
from operate.stop import stop
from operate.summary import summary
from tasks.models import Task
for line in sys.stdin:
    print(json.dumps(eval(line), default=str), flush=True)
"""


class Console:
    def __init__(self, product):
        self.process = product.popen(
            "shell", "--no-imports", "--verbosity=0", "--command", CONSOLE, stdin=-1, stdout=-1
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def start(self, task):
        self.ask(f"start(Task.objects.get(name={task!r}), Request(), 'operator').pk")

    def runs(self, task):
        return self.ask(f"[summary(run) for run in Run.objects.filter(task__name={task!r}).order_by('number')]")

    def ended(self, task):
        return wait_for(lambda: next((run for run in self.runs(task)[-1:] if run["ended"]), None), 90)


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return json.load(reply)


def cluster_of(server):
    return next(each for each in psutil.Process(server.process.pid).children() if "operate.cluster" in each.cmdline())


def listening_at(server):
    family = {each.pid for each in psutil.Process(server.process.pid).children(recursive=True)}
    return {each.laddr.ip for each in psutil.net_connections("tcp") if each.pid in family and each.status == "LISTEN"}


def have_ended(processes):
    return all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(processes, 0.1)[1])


def test_the_first_start_prints_how_to_sign_in_and_runs_the_examples(new_loaderui):
    del new_loaderui.env["LOADERUI_ADMIN_PASSWORD"]

    with new_loaderui.serve(examples=True) as server, Console(new_loaderui) as console:
        wait_for(lambda: f"LoaderUI is at {server.url}/" in server.output)
        assert re.search(r"admin with the password \w+", server.output)
        assert console.ended("shop-to-lake")["rows"] > 0
        wait_for(lambda: console.ask("not Run.objects.filter(ended=None).exists()"), 90)
        assert console.ask("list(Run.objects.exclude(status='Completed').values('error'))") == []
        assert get(f"{server.url}/health")["status"] == "ok"
        assert listening_at(server) == {"127.0.0.1"}
        family = psutil.Process(server.process.pid).children(recursive=True)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0

    wait_for(lambda: have_ended(family))
    assert "Traceback" not in server.output


def test_serve_fires_schedules_stops_jobs_and_outlives_its_cluster_and_a_shutdown(files, loaderui):
    tasks = [
        loader("a", name="timed", schedule={"cron": "*/2 * * * * *"}),
        single("endless", parameters={"feed": "shop/endless"}),
        single("gated", pre_command=files.gate("go")),
    ]
    loaderui.apply(files.definitions(*tasks, documents=[ENDLESS]))

    with Console(loaderui) as console:
        with loaderui.serve() as server:
            wait_for(lambda: [run for run in console.runs("timed") if run["status"] == "Completed"])
            console.ask("Timer.objects.update(next_firing=None)")
            assert (console.runs("timed")[0]["started_by"], files.rows("a")) == ("schedule", [(1, "a")])

            console.start("endless")
            wait_for(lambda: console.runs("endless")[0]["status"] == "Running")
            console.ask("stop(Run.objects.get(task__name='endless'), 'admin')")
            stopped = console.ended("endless")
            assert (stopped["status"], stopped["stopped_by"], stopped["rows"]) == ("Stopped", "admin", 0)
            assert not files.has("out")

            console.start("gated")
            wait_for(lambda: files.reached("go"))
            (files.folder / "go.begun").unlink()
            os.kill(cluster_of(server).pid, signal.SIGKILL)
            wait_for(lambda: files.reached("go"))

        (waiting,) = console.runs("gated")
        assert (waiting["status"], waiting["jobs"][0]["attempts"]) == ("Retrying", 2)
        files.open("go")
        with loaderui.popen("worker") as machine:
            try:
                assert console.ended("gated")["status"] == "Completed"
                family = psutil.Process(machine.pid).children(recursive=True)
            finally:
                machine.kill()
    wait_for(lambda: have_ended(family))
    assert files.rows("out", "id") == [(1,)]


def test_a_port_that_is_taken_is_refused_before_the_first_start_is_used_up(new_loaderui):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        result = new_loaderui.command("serve", "--port", taken.getsockname()[1])

    assert (result.returncode, "already in use" in result.stderr) == (2, True)
    assert not (new_loaderui.home / "loaderui.sqlite3").exists()
