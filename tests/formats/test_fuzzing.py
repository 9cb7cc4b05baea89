"""Seeded: what was written is read back, and damage gives a message, never a crash."""

import csv
import io
import json
import os
import random
from decimal import Decimal

import pytest

from engine.errors import LoadError
from engine.formats import records
from tests.formats.test_excel_and_parquet import parquet, workbook

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
TOKENS = [*',;"\n\r \t.-+e0019x\\[]{}:ü\0\ufeff', "\r\n", '""', "2026-01-02", "3/4/2026", " 10:00", "true", "1e99"]


def noise(chance, most=6):
    return "".join(chance.choices(TOKENS, k=chance.randint(1, most)))


def test_delimited_text_comes_back_as_written(load, tiny_blocks, monkeypatch):
    monkeypatch.setattr(records, "_LONG_TEXT", 30)
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        delimiter, files, expected = chance.choice(",;\t|"), {}, []
        for name in "abc"[: chance.randint(1, 3)]:
            rows = [[noise(chance) for _ in "xy"] for _ in range(chance.randint(0, 8))]
            text = io.StringIO(newline="")
            ending = chance.choice(["\n", "\r\n", "\r"])
            csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows([["x", "y"], *rows])
            files[f"{name}.csv"] = text.getvalue().removesuffix(chance.choice([ending, ""]))
            expected += rows
        outcome = load(files, types={"x": "text", "y": "text"}, format={"delimiter": delimiter, "header_row": 1})
        assert [[*row.values()] for row in outcome.rows] == expected, seed


def test_json_comes_back_as_written(load, tiny_blocks):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        rows = [{"n": chance.randint(-(10**18), 10**18), "t": "x" + noise(chance)} for _ in range(chance.randint(1, 9))]
        plain = {"ensure_ascii": chance.random() < 0.5}
        lines = chance.choice(["\n", "\r\n"]).join(json.dumps(row, **plain) for row in rows)
        files = {"a.json": json.dumps(rows, indent=chance.choice([None, 2]), **plain), "b.jsonl": lines}
        assert load(files).rows == rows * 2, seed


def test_a_number_keeps_its_value_or_its_spelling(load, tiny_blocks):
    for seed in range(ROUNDS):
        chance = random.Random(seed)

        def digits(chance=chance):
            return "".join(chance.choices("0123456789", k=chance.choice([1, 1, 2, 3, 3, 9, 19, 30])))

        forms = ["{}", "{}", "-{}", "{}.{}", "-{}.{}", "0.{}", "1.{}e-3", ".{}"]
        written = [chance.choice(forms[: seed % 8 + 1]).format(digits().lstrip("0") or 0, digits()) for _ in range(12)]
        read = load("k,v\n" + "".join(f"x,{each}\n" for each in written)).column("v")
        assert read in (written, [*map(Decimal, written)]), seed


SAMPLES = {
    "a.csv": b'Title\n\nid;name;price;day\n1;"A;n""n";1.219,90;31.12.2026\n2;Box;-5;04.03.2026 10:00\n3;;0,5;\n',
    "a.jsonl": b'{"a": 1.5, "b": ["x", {"c": null}], "d": "2026-01-02"}\n{"a": -2, "d": "2026-01-02T10:00"}\n',
    "a.json": b'[{"a": 1.5, "b": true},\n {"a": 2e3, "b": "\\u00e9"}]',
    "a.parquet": parquet(a=[1, 2], b=["x", None]),
    **workbook(Data=[["a", "b"], [1, "x"]]),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_rows_or_a_message_that_names_the_file(load, name):
    messages = []
    for seed in range(ROUNDS):
        chance, content = random.Random(seed), SAMPLES[name]
        for _ in range(chance.randint(1, 4)):
            at, new = chance.randrange(len(content) + 1), noise(chance, 2).encode()
            content = content[:at] + new + content[at + chance.choice([0, len(new), len(new), 9, 999]) :]
        types = chance.choice([{}, {"price": "integer", "day": "date", "a": "decimal"}])
        try:
            load({name: content}, max_rejects=seed % 3, types=types)
        except LoadError as error:
            messages.append(str(error))
    assert messages
    assert [message for message in messages if name not in message] == []
