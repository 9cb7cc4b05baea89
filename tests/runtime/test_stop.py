"""Stop, at each stage of a job."""

import pytest

from operate.foreground import Foreground
from operate.request import Request
from operate.stop import stop
from tests.runtime.tasks import single
from tests.runtime.test_groups import is_gone
from tests.support.programs import wait_for

MILLIONS = "with recursive n(id) as (select 1 union all select id + 1 from n limit 5000000) select * from n"


def stopped_when(task, has_come):
    def watch(foreground):
        if not foreground.run.stopped_by and has_come(foreground):
            stop(foreground.run, "operator")

    run = Foreground(task, Request()).finish(watch)
    assert (run.status, run.stopped_by, run.jobs.get().status) == ("Stopped", "operator", "Stopped")
    return run


@pytest.mark.parametrize("stage", ["pre_command", "post_command"])
def test_stop_ends_a_command_that_ignores_signals_and_says_whether_the_rows_landed(shop, stage):
    pid = shop.folder / "pid"
    task = shop.define(single(**{stage: f"trap '' TERM INT; sleep 600 & echo $! > {pid}; {shop.gate('go')}"}))

    run = stopped_when(task, lambda _: shop.reached("go"))

    wait_for(lambda: is_gone(pid))
    assert shop.has("out") == ("rows have landed" in run.jobs.get().error) == (stage == "post_command")


@pytest.mark.parametrize("kind", ["lake", "postgres"])
def test_stop_amid_a_replace_leaves_the_earlier_rows_and_the_next_run_works(shop, request, kind):
    server = request.getfixturevalue("postgres") if kind == "postgres" else None

    def define(query):
        return shop.define(
            single(parameters={"feed": "shop/numbers"}),
            documents=[{"name": "numbers", "query": query}],
            write="replace",
            target=server and {"kind": "postgres", **server.settings},
        )

    def rows():
        return server.rows("select id from out") if server else shop.rows("out", "id")

    def has_read_rows(foreground):
        return any(claim.attempt.progress and claim.attempt.progress.counts.read for claim in foreground.crew.claims)

    define("select 0 as id")
    shop.run()

    run = stopped_when(define(MILLIONS), has_read_rows)

    assert (run.rows, rows()) == (0, [(0,)])
    define("select 7 as id")
    assert (shop.run()[0], rows()) == (0, [(7,)])
