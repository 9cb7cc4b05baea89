"""The readers within whole jobs."""

from decimal import Decimal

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


def test_files_on_s3_load_once_with_the_state_on_s3(loader, s3, monkeypatch):
    for name, value in s3.settings.items():
        monkeypatch.setenv(f"LOADERUI_STATE_{name.upper()}", value)
    for number in range(20):
        s3.write(f"in/{number}.csv", f"n\n{number}\n".encode())
    job = loader.job(endpoint("folder", **s3.settings), files="in/*.csv", load="files", settle_seconds=0)
    job.extras["state_url"] = f"{s3.url}/state"
    assert [job.run().counts.written for _ in range(2)] == [20, 0]
    assert job.rows() == [(number,) for number in range(20)]
