"""Pages and the API over a long history, many browsers during a load, and the cost of starting and of small jobs.

Run it with `python -m benchmarks.pages [--repeats N]`.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.cookiejar import CookieJar
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlencode

from benchmarks import pages_history
from benchmarks.pages_history import MANY_JOBS, SMALL_JOBS, control
from engine.load import execute
from engine.plan import Plan, Work
from tests.support.product import Product

BROWSERS, POLLING_SECONDS, WORKERS, EVERY_SECONDS = 50, 15, 2, 5
NEW_TOKEN = """
from django.contrib.auth.models import User
from loaderui.api.tokens import issue
print(issue(User.objects.get(), "benchmark"))
"""
LAST = "page=999999"
RUN_SORTS = ("run", "status", "documents", "rows", "objects", "start", "end", "started_by", "stopped_by", "point")
RUN_FILTERS = ("status=Completed", "status=Failed", "kind=load", "kind=undo", "from=2000-01-01", "q=task-1", "q=line")


@dataclass(frozen=True)
class Figure:
    title: str
    milliseconds: float
    required: float
    remark: str = ""


class Browser:
    def __init__(self, url: str, password: str) -> None:
        self._url, self._cookies = url, CookieJar()
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self._cookies)
        self._opener = urllib.request.build_opener(*handlers)
        self.time("/sign-in/")
        self.time("/sign-in/", {"username": "admin", "password": password})

    def time(self, path: str, form: dict[str, str] | None = None, **headers: str) -> float:
        """Milliseconds until the whole reply is read. An error status raises."""
        if form is not None:
            headers["X-CSRFToken"] = next(each.value or "" for each in self._cookies if each.name == "loaderui_csrf")
        request = urllib.request.Request(self._url + path, None if form is None else urlencode(form).encode(), headers)
        began = time.perf_counter()
        with self._opener.open(request) as response:
            response.read()
        if "/sign-in/" in response.url and path != "/sign-in/":
            raise SystemExit(f"{path} asks to sign in.")
        return 1000 * (time.perf_counter() - began)

    def htmx(self, path: str, form: dict[str, str] | None = None) -> float:
        return self.time(path, form, **{"HX-Request": "true"})

    def start(self, task: str) -> None:
        self.htmx(f"/tasks/{task}/start/", {"without_keys": "on"})


def ask(product: Product, query: str, *values: object) -> tuple:
    with control(product) as database:
        return database.execute(query, values).fetchone()


def wait_for_run(product: Product, task: str, condition: str, pause: float = 0.002) -> tuple[int, str, float]:
    """The id, status and seconds of the task's latest run, once the condition holds for it."""
    query = f"""select run.id, status, unixepoch(ended, 'subsec') - unixepoch(started, 'subsec') from operate_run run
        join operate_taskstate on last_run_id = run.id join tasks_task task on task.id = run.task_id
        where task.name = ? and {condition}"""
    deadline = time.monotonic() + 300
    with control(product) as database:
        while not (found := database.execute(query, [task]).fetchone()):
            if time.monotonic() > deadline:
                raise SystemExit(f"No run of {task} came to {condition}.")
            time.sleep(pause)
    return found


def grids(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    (job,) = ask(product, "select max(id) from operate_jobrun")
    of_runs = ["", *RUN_FILTERS, *(f"sort=-{name}" for name in RUN_SORTS)]
    of_all_runs = ["", *RUN_FILTERS, "sort=task", "sort=status", "sort=-rows", "sort=start"]
    of_tasks = ["", "q=task-5", "status=Failed", "folder=team-3", "sort=-last", "sort=next"]
    ends = ("", "page=200", LAST)
    pages = {
        "Explore": [f"/?{query}&{end}" for query in of_tasks for end in ("", LAST)],
        "Runs of all tasks": [f"/runs/?{query}&{end}" for query in of_all_runs for end in ("", "page=2000", LAST)],
        "Run Overview of 10,000 runs": [f"/tasks/busy/runs/?{query}&{end}" for query in of_runs for end in ends],
        "Operate": ["/operate/", "/operate/?task=busy"],
        "Task, run and job details": [
            "/tasks/busy/",
            "/tasks/busy/positions/",
            "/tasks/busy/runs/5000/",
            f"/jobs/{job}/",
        ],
        f"Run details of {MANY_JOBS:,} jobs": [
            f"/tasks/many/runs/1/?{each}" for each in ("", LAST, "status=Failed", "q=7")
        ],
    }
    pages["API"] = [
        *(f"/api/v1/tasks?offset={offset}" for offset in (0, 900)),
        *(
            f"/api/v1/runs?{query}"
            for query in ("", "offset=99900", "task=busy&offset=9900", "status=Completed&offset=94000")
        ),
        "/api/v1/runs/5000",
    ]
    bearer = {"Authorization": f"Bearer {product.python(NEW_TOKEN).strip()}"}
    for title, paths in pages.items():
        browser.time(paths[0], None, **bearer)
        times = {path: median(browser.time(path, None, **bearer) for _ in range(repeats)) for path in paths}
        slowest = max(times, key=lambda path: times[path])
        yield Figure(title, times[slowest], 100, f"slowest of {len(paths)}: `{slowest.rstrip('?&')}`")


def jobs_page(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    path = "/tasks/many/jobs/"
    yield Figure(f"Jobs page of {MANY_JOBS:,} jobs", median(browser.time(path) for _ in range(repeats)), 500)
    (job,) = ask(product, "select id from tasks_job where name = 'job-500'")
    values = ["many_500", *(f"edited_{index}" for index in range(repeats))]
    edits = [{"field": "$table", "old": old, "value": new} for old, new in pairwise(values)]
    yield Figure("An edit on it", median(browser.htmx(f"{path}{job}/set/", edit) for edit in edits), 100)
    if values[-1] not in ask(product, "select spec_text from tasks_job where id = ?", job)[0]:
        raise SystemExit("The edit was not saved.")


def starts(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    times = []
    for _ in range(2 * repeats):
        began = time.perf_counter()
        browser.start("tiny")
        wait_for_run(product, "tiny", "status != 'Triggered'")
        times.append(1000 * (time.perf_counter() - began))
        wait_for_run(product, "tiny", "ended is not null", 0.13)
    yield Figure("From Start to Running", median(times), 300)


def stops(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    times = []
    for _ in range(repeats):
        browser.start("long")
        run, *_ = wait_for_run(product, "long", "status = 'Running'")
        time.sleep(1)
        began = time.perf_counter()
        browser.htmx(f"/runs/{run}/stop/", {})
        wait_for_run(product, "long", "status = 'Stopped'")
        times.append(1000 * (time.perf_counter() - began))
    yield Figure("From Stop to Stopped", max(times), 2000, f"longest of {repeats}")


def schedules(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    task = {"name": "timed", "kind": "loader", "source": "shop", "target": "lake", "documents": ["t0"]}
    product.apply(json.dumps({"tasks": [task | {"schedule": {"cron": f"*/{EVERY_SECONDS} * * * * *"}}]}))
    times = []
    for number in range(1, repeats + 1):
        wait_for_run(product, "timed", f"number = {number} and status != 'Triggered'")
        times.append(1000 * (time.time() % EVERY_SECONDS))
    yield Figure("From a schedule's time to Running", max(times), 2000, f"longest of {repeats}")


def polling(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    """Each browser asks as its page does: once more, a second or two after each reply."""
    browser.start("long")
    run, *_ = wait_for_run(product, "long", "status = 'Running'")
    regions = [("/tasks/long/runs/", 1), ("/tasks/long/runs/1/", 1), ("/", 2), ("/operate/", 2), ("/runs/", 3)]
    end = time.monotonic() + POLLING_SECONDS

    def poll(index: int) -> list[float]:
        (path, pause), times = regions[index % len(regions)], []
        time.sleep(pause * index / BROWSERS)
        while time.monotonic() < end:
            times.append(browser.htmx(path))
            time.sleep(pause)
        return times

    with ThreadPoolExecutor(BROWSERS) as browsers:
        times = [each for some in browsers.map(poll, range(BROWSERS)) for each in some]
    browser.htmx(f"/runs/{run}/stop/", {})
    if wait_for_run(product, "long", "ended is not null", 0.1)[1] != "Stopped":
        raise SystemExit("The load did not last as long as the polling.")
    remark = f"95th percentile of {len(times)} requests"
    yield Figure(f"{BROWSERS} browsers polling during a load", quantiles(times, n=20)[-1], 300, remark)


def small_jobs(product: Product, browser: Browser, repeats: int) -> Iterator[Figure]:
    """A job's own work is the time that the engine takes over the same plan, called directly."""
    browser.start("small")
    run, status, seconds = wait_for_run(product, "small", "ended is not null", 0.2)
    if status != "Completed":
        raise SystemExit(f"The small jobs ended {status}.")
    work = Work.model_validate(
        json.loads(ask(product, "select plan from operate_jobrun where run_id = ?", run)[0])["work"]
    )
    times = []
    for index in range(20):
        output = work.output.model_copy(update={"table": f"direct_{index}"})
        places = {"state_url": str(product.folder / "state"), "scratch": str(product.folder)}
        plan = Plan(
            work=work.model_copy(update={"output": output}),
            stream=uuid.uuid4().hex,
            receipt=1,
            job="j",
            run=1,
            **places,
        )
        began = time.perf_counter()
        if error := execute(plan, lambda event: None, threading.Event()).error:
            raise SystemExit(error)
        times.append(1000 * (time.perf_counter() - began))
    each, own = 1000 * seconds * WORKERS / SMALL_JOBS, median(times)
    remark = f"{each:.0f} ms of a worker's time, less {own:.0f} ms of own work"
    yield Figure(f"Each of {SMALL_JOBS} small jobs through django-q2", each - own, 50, remark)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.pages", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, held = parser.parse_args().repeats, True
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder, "data"), Path(folder, "home"))
        product.folder.mkdir()
        product.env |= {
            "LOADERUI_WORKERS": str(WORKERS),
            "LOADERUI_KEEP_LOGS_DAYS": "365",
        }
        pages_history.build(product)
        print("| What | Time | Required | |\n|---|---|---|---|")
        with product.serve() as server:
            browser = Browser(server.url, product.env["LOADERUI_ADMIN_PASSWORD"])
            for measure in (grids, jobs_page, starts, polling, stops, small_jobs, schedules):
                for figure in measure(product, browser, repeats):
                    held &= (met := figure.milliseconds < figure.required)
                    limit = f"{figure.required} ms{'' if met else ', missed'}"
                    print(f"| {figure.title} | {figure.milliseconds:.0f} ms | {limit} | {figure.remark} |", flush=True)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
