"""A preview's counts are those of the run that follows, and undo then run equals the run alone."""

import pytest

DOCUMENTS = {
    "files appended": {"load": "files", "on_change": "replace"},
    "files upserted": {"load": "files", "primary_key": ["sku"]},
    "compare appended": {"load": "compare"},
    "compare upserted": {"load": "compare", "primary_key": ["sku"], "deletes": True},
}


@pytest.fixture(params=DOCUMENTS)
def due(request, inbox, sales):
    """A job that has run once, and has changes to load."""
    job = sales(**DOCUMENTS[request.param])
    inbox.write("a.csv", "sku,n\nA,1\nB,1\nC,1\nD,1\n")
    job.run()
    if "files" in request.param:
        inbox.write("b.csv", "sku,n\nF,1\n")
    inbox.write("a.csv", "sku,n\nA,1\nB,2\nC,1\nE,1\n")
    return job


def test_a_preview_counts_what_the_run_then_does_and_changes_nothing(due, tmp_path):
    before, state = due.rows(), sorted((tmp_path / "state").rglob("*"))
    preview = due.run(preview=True)
    assert (due.rows(), sorted((tmp_path / "state").rglob("*"))) == (before, state)

    run = due.run()
    assert preview.counts == run.counts.model_copy(update={"data_objects": 0})
    assert run.counts.written > 0
    assert len(due.rows()) == len(before) + preview.details["added"] - preview.details["removed"]


def test_undo_then_run_equals_the_run_alone(due):
    before = due.rows()
    first = due.run()
    after = due.rows()

    assert due.run(action="undo").position_after == first.position_before
    assert due.rows() == before
    again = due.run()
    assert (again.counts.written, again.counts.deleted, due.rows()) == (
        first.counts.written,
        first.counts.deleted,
        after,
    )
