from collections import Counter
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.casts import fit
from engine.digests import Multiset, Slotted, digest_keys, digest_rows, last_of_each

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

NUMBERS = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5).map(lambda values: pa.array(values, pa.int64())),
    st.lists(st.decimals(-(10**9), 10**9, places=3), max_size=5).map(lambda each: pa.array(each, pa.decimal128(20, 3))),
    st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5).map(
        lambda each: pa.array(each, pa.float64())
    ),
)


@quick
@given(NUMBERS, st.sampled_from([pa.int8(), pa.int64(), pa.decimal128(10, 2), pa.float64(), pa.string()]))
def test_a_number_arrives_equal_or_is_reported(values, kind):
    cast, faults = fit(values, pa.field("n", kind))
    lost = [any(mask[index].as_py() for mask, _ in faults) for index in range(len(values))]

    for before, after, is_lost in zip(values.to_pylist(), cast.to_pylist(), lost, strict=True):
        assert is_lost or Fraction(str(before)) == Fraction(str(after))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("007", pa.int64()),
        ("0x10", pa.int64()),
        (Decimal("1.75"), pa.int64()),
        (2**53 + 1, pa.float64()),
        (0.1, pa.float32()),
        (1.235, pa.decimal128(10, 2)),
        (7, pa.bool_()),
        (datetime(2020, 1, 1, 12), pa.date32()),
    ],
)
def test_a_cast_that_libraries_make_silently_is_reported(value, kind):
    _, faults = fit(pa.array([value, None]), pa.field("n", kind))

    assert [mask.to_pylist() for mask, _ in faults] == [[True, False]]


ROWS = st.lists(st.tuples(st.sampled_from([None, "", "a", "ab"]), st.sampled_from([None, "", "b"])), max_size=12)


def digests(rows):
    columns = [pa.array([row[place] for row in rows], pa.string()) for place in (0, 1)]
    return digest_rows(pa.record_batch(columns, ["x", "y"]), ["x", "y"])


@quick
@given(ROWS, ROWS, st.sampled_from([Multiset, Slotted]))
def test_digests_subtract_as_multisets(old, new, kind):
    held = kind(digests(old))
    taken = [*held.take(digests(new[:5])), *held.take(digests(new[5:]))]

    assert Counter(row for row, was in zip(new, taken, strict=True) if not was) == Counter(new) - Counter(old)
    assert Counter(old[index] for index in held.untaken()) == Counter(old) - Counter(new)


@quick
@given(st.lists(st.sampled_from([None, 0, 1, -1, 2**63 - 1]), max_size=12))
def test_the_last_of_each_key_is_kept(keys):
    kept = last_of_each(digest_keys(pa.record_batch([pa.array(keys, pa.int64())], ["k"]), ["k"]))

    assert list(kept) == [key not in keys[index + 1 :] for index, key in enumerate(keys)]


def test_a_few_digests_are_matched_with_many_in_several_batches():
    many = digest_rows(pa.record_batch({"id": range(100)}), ["id"])
    few = Slotted(many[-1:])

    assert [few.take(many).sum(), few.take(many).sum(), len(few.untaken())] == [1, 0, 0]
