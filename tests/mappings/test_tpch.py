from benchmarks.tpch_steps import QUERIES, by_steps, direct, prepare


def test_tpch_queries_built_from_steps_give_duckdbs_own_answers(loaderui):
    prepare(loaderui, 0.005)
    for query in QUERIES:
        _, expected = direct(loaderui, query)
        assert len(expected) >= 4
        assert by_steps(loaderui, query)[1] == expected
