import pytest

from tests.cluster.chaos.run import run_chaos

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def test_a_round_of_every_fault_breaks_no_guarantee(cluster, server):
    report = run_chaos(cluster, server, seed=1, fires=500, faults=12, rate=20, aimed_freezes=1)

    assert not report.broken, str(report)


@pytest.mark.parametrize(("safeguard", "kind"), [("fence", "unfenced"), ("overlap-guard", "overlapped")])
def test_the_checks_notice_a_missing_safeguard(cluster, server, safeguard, kind):
    report = run_chaos(cluster, server, seed=1, fires=0, faults=2, rate=5, without=safeguard, aimed_freezes=2)

    assert kind in report.broken, str(report)
