"""The readers within whole jobs."""

from decimal import Decimal

import pytest

from engine import inspect
from tests.support.engine import endpoint


def folder_job(loader, tmp_path, **document):
    inbox = tmp_path / "inbox"
    inbox.mkdir()
    return inbox, loader.job(endpoint("folder", inbox), files="*.csv", load="files", settle_seconds=0, **document)


def test_text_in_the_next_days_file_makes_the_column_text(loader, tmp_path):
    inbox, job = folder_job(loader, tmp_path)
    (inbox / "1.csv").write_text("code,price\n17,19.90\n")
    job.run()
    (inbox / "2.csv").write_text("PRICE;Code\n1,125;A17\n0,5;007\n")
    job.run()
    assert job.rows() == [("007", Decimal("0.5")), ("17", Decimal("19.90")), ("A17", Decimal("1.125"))]


def test_a_late_wider_value_lands_each_row_and_each_reject_once(loader, tmp_path, tiny_blocks):
    inbox, job = folder_job(loader, tmp_path, max_rejects=1)
    (inbox / "1.csv").write_text("n,t\n" + "1,x\n" * 30 + "short\n" + "1,x\n" * 30 + "A17,x\n")
    result = job.run()
    assert job.rows("n") == [("1",)] * 60 + [("A17",)]
    assert (result.counts.written, result.counts.rejected) == (61, 1)


def test_nothing_lands_from_a_file_that_ends_in_an_open_quote(loader, tmp_path, tiny_blocks):
    inbox, job = folder_job(loader, tmp_path)
    (inbox / "1.csv").write_text("n,t\n0,x\n")
    job.run()
    (inbox / "2.csv").write_text("n,t\n" + "1,x\n" * 50 + '2,"open\n3,x\n')
    assert "2.csv, line 52" in job.fail().error
    assert job.rows("n") == [(0,)]


@pytest.mark.parametrize(
    ("text", "place"), [("n,t\n1,x\n2\n3,x\n", "2.csv, line 3"), ("n,t,n\n1,x,1\n", "2.csv, line 1")]
)
def test_nothing_lands_beside_a_short_row_or_a_repeated_column(loader, tmp_path, text, place):
    inbox, job = folder_job(loader, tmp_path)
    (inbox / "0.csv").write_text("n,t\n0,x\n")
    job.run()
    (inbox / "1.csv").write_text("n,t\n9,x\n")
    (inbox / "2.csv").write_text(text)
    assert place in job.fail().error
    assert job.rows("n") == [(0,)]


@pytest.mark.parametrize("kind", ["lake", "sqlite", "postgres", "mysql"])
def test_each_value_reaches_each_target_as_written(loader, tmp_path, request, kind):
    settings = {"url": tmp_path / kind} if kind in ("lake", "sqlite") else request.getfixturevalue(kind).settings
    secrets = {"password": settings.pop("password")} if "password" in settings else {}
    inbox, job = folder_job(loader, tmp_path, target=endpoint(kind, secrets=secrets, **settings))
    (inbox / "1.csv").write_text('a,b,c,d,e,f\n00501,19.90,12345678901234567890,NA,"",\n')
    job.run()
    ((*values, empty),) = job.rows()
    assert ([*map(str, values)], empty) == (["00501", "19.90", "12345678901234567890", "NA", ""], None)


def test_every_row_lands_with_text_in_row_900000(loader, tmp_path):
    inbox, job = folder_job(loader, tmp_path)
    values = [*map(str, range(899_999)), "A17"]
    (inbox / "1.csv").write_text("n,padding\n" + "".join(f"{value},abcdefgh\n" for value in values))
    job.run()
    with inspect.written_rows(loader.lake, "rows") as reader:
        assert sorted(reader.read_all()["n"].to_pylist()) == sorted(values)


def test_files_on_s3_load_once_with_the_state_on_s3(loader, s3, monkeypatch):
    for name, value in s3.settings.items():
        monkeypatch.setenv(f"LOADERUI_STATE_{name.upper()}", value)
    for number in range(20):
        s3.write(f"in/{number}.csv", f"n\n{number}\n".encode())
    job = loader.job(endpoint("folder", **s3.settings), files="in/*.csv", load="files", settle_seconds=0)
    job.extras["state_url"] = f"{s3.url}/state"
    assert [job.run().counts.written for _ in range(2)] == [20, 0]
    assert job.rows() == [(number,) for number in range(20)]
