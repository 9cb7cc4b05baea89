def test_the_command_line_reloads_skips_and_reprocesses(loaderui, definitions, inbox, warehouse):
    loaderui.apply(definitions)
    inbox.write("other.csv", "Symbol\nB\nA\n")
    status, report = loaderui.run("index", "--source-file", "other.csv", "--sort", "--last-process-id", "0")
    assert (status, report["rows"], report["jobs"][0]["last_process_id"]) == (0, 2, 1)

    inbox.write("sales/a.csv", "n\n1\n", "2022-02-02T06:00Z")
    inbox.write("sales/bad.csv", 'n\n"1\n')
    assert loaderui.run("both", "--only", "sales", "--skip-file", "sales/bad.csv")[0] == 0
    inbox.write("sales/a.csv", "n\n2\n", "2022-02-04T06:00Z")
    assert loaderui.run("both", "--reprocess-from", "2022-02-02T00:00Z", "--reprocess-to", "2022-02-03T00:00Z")[0] == 0
    assert warehouse("both_sales") == [(2,)]
