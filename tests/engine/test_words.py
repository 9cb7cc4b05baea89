from engine.words import listed, plural


def test_only_one_of_a_thing_is_singular():
    said = [plural(count, "row") for count in (0, 0.5, 1, 1.0, 12_345_678)]
    assert said == ["0 rows", "0.5 rows", "1 row", "1 row", "12,345,678 rows"]


def test_a_long_list_of_names_is_cut():
    assert [listed(["a", "b", "c"], most) for most in (2, 3)] == ["a, b and 1 more", "a, b, c"]
