from collections import Counter

from tests.soak.faults import DECK
from tests.soak.rounds import Soak
from tests.soak.site import open_site
from tests.soak.targets import counted, difference

# Each of these can take half a minute, so they are left to `make soak`.
SLOW = {"worker paused", "idle worker killed"}


def test_one_fault_of_each_kind_loses_and_doubles_nothing(tmp_path):
    with open_site(tmp_path, seed=1, control="postgres") as site:
        soak = Soak(site, seed=1)
        kinds = [kind for kind in DECK if soak.faults.is_possible(kind) and kind not in SLOW]

        soak.play(kinds)

    assert soak.injected == Counter(kinds)
    assert not soak.surprises
    assert soak.rows_compared > 50_000


def test_the_comparison_sees_a_lost_a_doubled_and_a_changed_row():
    source = counted([("1", "1.50", "a"), ("2", "2.00", None)])

    assert difference(source, counted([(2, "2", None), (1, "1.5", "a")])) is None
    assert difference(source, counted([(1, "1.5", "a")])).startswith("1 rows lost")
    assert "1 extra" in difference(source, counted([(1, "1.5", "a"), (1, "1.5", "a"), (2, "2", None)]))
    assert difference(source, counted([(1, "1.5", "a"), (2, "2", "")]))
