"""What follows a run that a shutdown has stopped. A lost one goes by the same rule."""

import pytest

from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.outcome import Next, Outcome, StopCause, decide


@pytest.mark.parametrize(
    ("options", "attempt", "recoveries", "follows"),
    [
        ({}, 1, 0, (Next.CARRY_ON, 0)),
        ({"retries": 1}, 1, 0, (Next.RETRY, 0)),
        ({"retries": 1}, 2, 0, (Next.CARRY_ON, 0)),
        ({"retries": 1, "recover": True}, 1, 0, (Next.RECOVER, 0)),
        ({"retries": 1, "recover": True}, 4, 3, (Next.RETRY, 10)),
        ({"retries": 9}, 3, 0, (Next.RETRY, 0)),
        ({"retries": 9}, 4, 0, (Next.RETRY, 80)),
    ],
)
def test_recoveries_come_first_then_retries_which_wait_only_after_the_third_attempt(
    options, attempt, recoveries, follows
):
    instruction = decide(Outcome(told=StopCause.SHUTDOWN), JobOptions(**options), attempt, recoveries)

    assert (instruction.next, instruction.delay) == follows
