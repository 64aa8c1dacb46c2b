import pytest

from tests.cluster.chaos.run import run_chaos
from tests.cluster.chaos.workload import LIMIT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def test_a_round_of_every_fault_breaks_no_guarantee(cluster, server):
    report = run_chaos(cluster, server, seed=1, fires=500, faults=12, rate=12, aimed_freezes=1)

    assert not report.broken, str(report)
    assert report.figures["chained steps"]
    assert report.figures["runs that count from an end"] > 1
    assert report.figures["most of them at once"] == LIMIT


# To save time they share runs, each with others that guard something else.
@pytest.mark.parametrize(
    "kinds",
    [
        {"fence": "unfenced", "serial-guard": "hurried"},
        {"overlap-guard": "overlapped", "follow-up": "unchained", "group-limit": "over_limit"},
    ],
    ids=" ".join,
)
def test_the_checks_notice_missing_safeguards(cluster, server, kinds):
    report = run_chaos(cluster, server, seed=1, fires=0, faults=2, rate=5, without=kinds, aimed_freezes=2)

    assert set(kinds.values()) <= report.broken, str(report)
