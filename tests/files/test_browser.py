import re

from playwright.sync_api import expect

from tests.files.test_compare import shuffled
from tests.support.browser import assert_accessible


def completed(page):
    page.wait_for_url(re.compile("/runs/"))
    expect(page.locator(".page-title")).to_contain_text("Completed")


def test_the_sp500_snapshots_load_through_the_options_tab(loaderui, definitions, inbox, warehouse, sp500, sign_in):
    loaderui.apply(definitions)
    with loaderui.serve() as server:
        page = sign_in(server, "Designer", "/applications/")
        assert_accessible(page)
        page.get_by_role("button", name="Actions").click()
        page.get_by_text("Application Details").click()
        options, last = page.url, page.get_by_role("main").get_by_label("Last Process ID")
        expect(page.get_by_label("Source File", exact=True)).to_be_disabled()
        expect(last).to_have_value("0")

        def run(content):
            """New, changed and deleted as the page shows them, and Last Process ID."""
            inbox.write("companies.csv", content)
            page.get_by_role("button", name="Run", exact=True).click()
            page.get_by_role("dialog").get_by_role("tab", name="Filters").click()
            expect(page.get_by_role("dialog").get_by_label("Source File", exact=True)).to_have_value("companies.csv")
            page.get_by_role("dialog").get_by_label("Source File", exact=True).focus()
            expect(page.locator("#source-files option")).to_have_attribute("value", "companies.csv")
            page.get_by_role("dialog").get_by_role("button", name="Start").click()
            completed(page)
            page.goto(options)
            page.get_by_role("tab", name="History").click()
            counts = page.locator("#history tbody tr").first.locator(".num").all_inner_texts()
            page.get_by_role("tab", name="Options").click()
            return *map(int, counts), int(last.input_value())

        assert [run(snapshot) for snapshot in sp500] == [(503, 0, 0, 1), (0, 0, 1, 2), (1, 0, 0, 3), (0, 3, 0, 4)]
        rows = warehouse("companies")
        assert_accessible(page)
        page.get_by_role("tab", name="History").click()
        page.locator("#history").get_by_role("link", name="4", exact=True).click()
        expect(page.locator("#comparison tbody tr:has(del):has(ins)")).to_have_count(3)

        page.goto(options)
        page.get_by_role("radio", name=re.compile("^Sort source file")).check()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
        expect(page.get_by_role("radio", name=re.compile("^Sort source file"))).to_be_checked()
        assert run(shuffled(sp500[-1])) == (0, 0, 0, 4)

        last.fill("0")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("The next run loads all data.")).to_be_visible()
        assert run(sp500[-1]) == (503, 0, 0, 7)
        assert warehouse("companies") == rows


def test_view_then_advanced_options_reprocesses_the_listed_files(loaderui, definitions, inbox, warehouse, sign_in):
    loaderui.apply(definitions)
    for day in (1, 2, 3):
        inbox.write(f"sales/{day}.csv", f"n\n{day}\n", f"2022-02-0{day}T06:00Z")
    inbox.write("sales/copy.csv", "n\n1\n", "2022-02-02T07:00Z")
    loaderui.run("daily")
    inbox.write("sales/2.csv", "n\n20\n", "2022-02-04T12:00Z")
    with loaderui.serve() as server:
        page = sign_in(server, "Operator")
        page.get_by_role("button", name="Actions").and_(page.locator("[aria-label$=daily]")).click()
        page.locator(":popover-open").get_by_text("View").click()
        page.get_by_role("link", name="Run with Advanced Options").click()
        run = page.get_by_role("button", name="Run", exact=True)
        expect(run).to_be_disabled()
        page.get_by_label("Start time", exact=True).fill("2022-02-02T00:00:01")
        page.get_by_label("End time").fill("2022-02-03T00:00")
        expect(page.locator("#outlook tbody th")).to_contain_text(["sales/2.csv"])
        expect(page.locator("#outlook tbody tr")).to_have_count(1)
        assert_accessible(page)
        run.click()
        completed(page)
        assert warehouse("sales") == [(1,), (3,), (20,)]

        page.goto(f"{server.url}/tasks/daily/files/")
        assert_accessible(page)
        page.get_by_role("button", name="Load sales/copy.csv").click()
        page.get_by_role("button", name="Load and run").click()
        completed(page)
        assert warehouse("sales") == [(1,), (1,), (3,), (20,)]


def test_a_designer_uploads_a_file_and_corrects_what_the_preview_found(loaderui, definitions, inbox, sign_in):
    loaderui.apply(definitions)
    content = "Ledger of March\n\naccount;day;amount\n4711;03/04/2026;19,90\n4712;05/04/2026;7,25\n"
    with loaderui.serve() as server:
        page = sign_in(server, "Designer", "/connection-points/inbox/new-file-document/")
        page.get_by_role("button", name="Upload files").click()
        upload = {"name": "ledger.csv", "mimeType": "text/csv", "buffer": content.encode()}
        page.get_by_role("dialog").get_by_label("Files", exact=True).set_input_files(upload)
        page.get_by_role("dialog").get_by_role("button", name="Upload").click()
        expect(page.locator("#found-delimiter")).to_have_text("Found: semicolon")
        expect(page.locator("#found-header_row")).to_have_text("Found: line 3")
        expect(page.locator("#preview .callout")).to_contain_text("Set Date format to")

        page.get_by_label("Date format").fill("%d/%m/%Y")
        expect(page.locator("#preview tbody")).to_contain_text("2026-04-03")
        expect(page.locator("#found-decimal")).to_have_text("Found: comma")
        page.get_by_label("Type of account").select_option("text")
        page.get_by_role("radio", name=re.compile("^A correction")).check()
        expect(page.get_by_label("Type of account").locator("option").first).to_have_text("Automatic")
        assert_accessible(page)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved ledger.")).to_be_visible()

    assert (inbox.path / "ledger.csv").read_text() == content
    saved = loaderui.python("from tasks.models import Document; print(Document.objects.get(name='ledger').spec)")
    assert saved.strip() == str(
        {
            "name": "ledger",
            "files": "ledger.csv",
            "load": "files",
            "format": {"date_format": "%d/%m/%Y"},
            "types": {"account": "text"},
            "on_change": "replace",
        }
    )
