"""The decoder against a plain encoder of the documented message formats."""

import struct

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.connectors.postgres import log_decode as wire
from engine.connectors.postgres.log_split import HEADER, Splitter
from engine.connectors.postgres.log_stream import format_lsn, parse_lsn
from engine.errors import LoadError

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
UNCHANGED = ...
cells = st.one_of(st.none(), st.just(UNCHANGED), st.text(max_size=8), st.sampled_from(["t", "N", "n", "x" * 300]))
names = st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1, max_size=6)


def tuple_data(row):
    def cell(value):
        if value is None or value is UNCHANGED:
            return b"n" if value is None else b"u"
        return b"t" + struct.pack(">I", len(value.encode())) + value.encode()

    return struct.pack(">H", len(row)) + b"".join(map(cell, row))


def change(old, new, old_kind=b"K", table=7):
    kind = b"D" if new is None else b"I" if old is None and old_kind == b"K" else b"U"
    before = b"" if old is None else old_kind + tuple_data(old)
    return kind + struct.pack(">I", table) + before + (b"" if new is None else b"N" + tuple_data(new))


def relation(table, columns):
    described = (bytes([key]) + name.encode() + b"\0" + struct.pack(">Ii", 25, -1) for name, key in columns.items())
    return b"R" + struct.pack(">I", table) + b"public\0t\0d" + struct.pack(">H", len(columns)) + b"".join(described)


def array(messages):
    """A slice, as the decoder is given."""
    return pa.array([b"before", *messages], pa.large_binary())[1:]


def rows_of(columns):
    values = [[UNCHANGED if u else v for v, u in zip(c.text.to_pylist(), c.unchanged, strict=True)] for c in columns]
    return [list(row) for row in zip(*values, strict=True)]


@st.composite
def changes(draw):
    width = draw(st.integers(1, 5))
    row = st.lists(cells, min_size=width, max_size=width)
    sides = st.one_of(st.tuples(st.none(), row), st.tuples(row, st.none()), st.tuples(row, row))
    return width, draw(st.lists(st.tuples(sides, st.sampled_from([b"K", b"O"])), min_size=1, max_size=12))


@quick
@given(changes())
def test_every_cell_comes_back(case):
    width, made = case
    decoded = wire.decode(array([change(*sides, kind) for sides, kind in made]), width)
    assert decoded.has_old.tolist() == [old is not None for (old, _), _ in made]
    assert decoded.has_new.tolist() == [new is not None for (_, new), _ in made]
    assert rows_of(decoded.old) == [old for (old, _), _ in made if old is not None]
    assert rows_of(decoded.new) == [new for (_, new), _ in made if new is not None]


@quick
@given(changes(), st.data())
def test_a_message_that_is_cut_short_is_refused(case, data):
    width, made = case
    messages = [change(*sides, kind) for sides, kind in made]
    victim = data.draw(st.integers(0, len(messages) - 1))
    messages[victim] = messages[victim][: data.draw(st.integers(1, len(messages[victim]) - 1))]
    with pytest.raises(LoadError, match="damaged"):
        wire.decode(array(messages), width)


@quick
@given(st.dictionaries(names, st.booleans(), max_size=6))
def test_announced_columns_come_back_in_order(columns):
    assert list(wire.announced_columns(relation(1, columns)).items()) == list(columns.items())


TABLES = (7, 2**32 - 1, 16384)
actions = st.one_of(
    st.tuples(st.sampled_from(["insert", "alter"]), st.sampled_from(TABLES).map(lambda table: [table])),
    st.tuples(st.just("truncate"), st.lists(st.sampled_from(TABLES), min_size=1, unique=True)),
)


def stream_of(transactions):
    """The frames, and for each table its (commit, xid, description in force, message)."""
    frames, expected, described = [], {}, {}
    for number, steps in enumerate(transactions):
        commit, xid = 2**40 + number, 2**32 - 1 - number
        frames.append(b"B" + struct.pack(">QQI", commit, number, xid))
        for action, tables in steps:
            for table in tables:
                if action == "alter" or table not in described:
                    described[table] = relation(table, {f"c{len(frames)}": True})
                    frames += [b"Y" + struct.pack(">I", table) + b"public\0mood\0", described[table]]
            truncate = b"T" + struct.pack(f">IB{len(tables)}I", len(tables), 0, *tables)
            frames.append(truncate if action == "truncate" else change(None, [str(len(frames))], table=tables[0]))
            for table in tables:
                expected.setdefault(table, []).append((commit, xid, described[table], frames[-1]))
        frames.append(b"C\0" + struct.pack(">QQQ", commit, commit + 1, number))
    return [b"w".ljust(HEADER, b"\0") + frame for frame in frames], expected


@quick
@given(st.lists(st.lists(actions, max_size=5), min_size=1, max_size=5), st.integers(1, 12))
def test_however_a_stream_is_cut_each_table_gets_its_own_messages(transactions, size):
    frames, expected = stream_of(transactions)
    splitter, found = Splitter(), {}
    for start in range(0, len(frames), size):
        for piece in splitter.split(array(frames[start : start + size])):
            entries, described = piece.entries.to_pylist(), None
            for entry in entries:
                if entry["message"].startswith(b"R"):
                    described = entry["message"]
                else:
                    found.setdefault(piece.table, []).append(
                        (entry["commit"], entry["xid"], described, entry["message"])
                    )
            assert piece.last_commit == entries[-1]["commit"]
            assert piece.last_truncate == max((e["commit"] for e in entries if e["message"][:1] == b"T"), default=0)
    assert found == expected


@pytest.mark.parametrize("size", range(1, 6))
def test_however_a_stream_is_cut_the_partitions_that_it_writes_are_known(size):
    parent, other, row = relation(7, {}), relation(8, {}), change(None, [])
    messages = [b"B" + struct.pack(">QQI", 50, 0, 1), parent, relation(71, {}), row, row, parent, relation(72, {}), row]
    messages += [parent, other, b"T" + struct.pack(">IBII", 2, 0, 7, 8), row, other, change(None, [], table=8), row]
    frames, splitter, found = [b"w".ljust(HEADER, b"\0") + message for message in messages], Splitter(), []
    for start in range(0, len(frames), size):
        for piece in splitter.split(array(frames[start : start + size])):
            found += [(piece.table, *each) for each in piece.partitions.items()]
    assert found == [(7, 71, 50), (7, 72, 50)]


@quick
@given(st.integers(0, 2**63 - 1))
def test_a_log_position_survives_being_printed(position):
    assert parse_lsn(format_lsn(position)) == position
