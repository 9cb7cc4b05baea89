import gzip
from datetime import date
from decimal import Decimal

import pytest

FIRST, SECOND = '{"id": 1, "price": 19.90, "zip": "501", "day": "2026-03-04"}', '{"ID": 2, "price": null}'
FILES = {
    "a.jsonl": f"\ufeff{FIRST}\r\n\r\n{SECOND}",
    "a.ndjson.gz": gzip.compress(f"{FIRST}\n{SECOND}\n".encode()),
    "a.json": f"[\n{FIRST},\n{SECOND}\n]".replace(", ", ",\n  "),
    "lines.json": f"{FIRST}\n{SECOND}\n",
    "array.jsonl": f"[{FIRST}, {SECOND}]",
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_rows(load, tiny_blocks, name):
    assert load({name: FILES[name]}).rows == [
        {"id": 1, "price": Decimal("19.90"), "zip": "501", "day": date(2026, 3, 4)},
        {"id": 2, "price": None, "zip": None, "day": None},
    ]


def test_nested_and_mixed_values_become_exact_text(load):
    nested = '{"n": [1.10, 123456789012345678901234567890, true, null], "s": "é\\n"}'
    outcome = load({"a.jsonl": f'{{"a": {nested}, "b": 1.50, "c": 1}}\n{{"a": [], "b": "x", "c": true}}'})
    assert outcome.rows == [{"a": nested, "b": "1.50", "c": "1"}, {"a": "[]", "b": "x", "c": "true"}]


def test_the_documents_marks_leave_json_numbers_alone(load):
    settings = {"format": {"decimal": ",", "thousands": "."}, "types": {"b": "decimal"}}
    outcome = load({"a.jsonl": '{"a": 1.234, "b": 1.234}\n{"a": 1, "b": "1.234"}'}, **settings)
    assert (outcome.column("a"), outcome.column("b")) == ([Decimal("1.234"), 1], [Decimal("1.234"), 1234])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": ', "a.jsonl, line 2: it is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n7', "line 2: a record must be a JSON object"),
        ("a.jsonl", '{"a": 1, "a": 2}', "line 1: an object has the key a twice"),
        ("a.jsonl", '{"a": 1, "A": 2}', "would name the same column"),
        ("a.jsonl", '{"a": "\\ud83d"}', "half of a Unicode character"),
        ("a.jsonl", '{"a": ' + "[" * 100 + "]" * 100 + "}", "limit of 100 levels"),
        ("a.json", '[{"a": ' + "[" * 500_000, "limit of 100 levels"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "a.json, line 2: it is not valid JSON (the file ends inside the array)"),
        ("a.json", '[{"a": 1},', "the file ends inside"),
        ("a.json", '[{"a": 1} {"a": 2}]', "a comma is missing"),
        ("a.json", "a,b\n1,2\n", "a.json, line 1: it is not valid JSON"),
        ("a.json", " \n", "a.json is empty"),
        ("a.json", '[{"a": "' + "x" * (19 << 20), "limit of 16 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_json_is_named_with_the_cause(refusal, name, text, message):
    assert message in refusal({name: text})


def test_rejects_have_their_lines(load):
    files = {"a.json": '[\n{"n": 1},\n\n{"n":\n"x"}]', "b.jsonl": '\n{"n": 2}\n{broken\n{"n": 3}'}
    outcome = load(files, types={"n": "integer"}, max_rejects=2)
    assert outcome.column("n") == [1, 2, 3]
    assert [(each.file, each.line) for each in outcome.report.rejects] == [("a.json", 4), ("b.jsonl", 3)]


def test_an_empty_array_has_no_rows(load):
    assert load({"a.json": "[]"}).read.files["a.json"].rows == 0


@pytest.mark.usefixtures("tiny_blocks")
def test_rows_inside_an_object_are_asked_about(load, refusal):
    text = '{"about": {"a": [1]}, "data": [{"n": 1},\n {"n": 2}], "count": %s}' % ("1" * 200)
    assert "Set format.array to data" in refusal({"a.json": text})
    assert load({"a.json": text}, format={"array": "data"}).rows == [{"n": 1}, {"n": 2}]
    assert len(load({"a.json": text}, format={"array": "."}).rows) == 1
    assert "no array under 'rows'" in refusal({"a.json": text}, format={"array": "rows"})
    assert "ends inside the object" in refusal({"a.json": text[:-1]}, format={"array": "data"})
