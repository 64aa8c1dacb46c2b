"""Seeded random schedules, in zones with odd changes of the clocks, against brute force."""

import contextlib
from datetime import timedelta

import pytest

from django_quartz.schedules import CalendarRules, Cron, InvalidSchedule, Missed, schedule_from_json

from .brute_force import TICK, Case, includes, seeds
from .helpers import at, fires_from, timeline


def random_rules(case, kind, **options):
    if kind == "none":
        return None, "skip"
    return case.calendar(times_of_day=kind == "skip" and case.rng.random() < 0.7, **options), kind


def line_of(case, calendar, on_excluded):
    return timeline(case.schedule, case.start, end_at=case.end, calendar=calendar, on_excluded=on_excluded)


@pytest.mark.parametrize("kind", ["none", "skip", "next", "previous"])
def test_fires_and_misfires_agree_with_brute_force(kind):
    for seed, rng in seeds(120):
        case = Case(rng)
        calendar, on_excluded = random_rules(case, kind)
        line, expected = line_of(case, calendar, on_excluded), case.fires(calendar, on_excluded)
        fires = list(fires_from(line, line.first()))
        assert [fire.time for fire in fires] == expected, (seed, line)

        for instant in (case.instant() for _ in range(8)):
            fresh = line_of(case, calendar, on_excluded)
            assert fresh.after(instant) == next((fire for fire in fires if fire.time > instant), None), seed
            assert calendar is None or calendar.includes(instant) == includes(calendar, instant), seed

        now = case.instant()
        if overdue := [time for time in expected if time <= now]:
            _, missed, following = line.settle_misfire(fires[0], now, "skip")
            assert following == line.after(now), seed
            count = len(overdue) if missed.exact else min(missed.count, len(overdue))
            assert missed == Missed(overdue[0], overdue[-1], count, missed.exact), (seed, line)


class Ledger:
    """Follows every nominal time one by one, as `Timeline.with_calendar` can't afford to."""

    def __init__(self, case, rules):
        self.case = case
        self.due = {nominal: case.landing(nominal, *rules) for nominal in case.nominals}  # Those not spent.
        self.catching_up = set()

    def pending(self):
        return min((time for time in self.due.values() if time and self.in_bounds(time)), default=None)

    def in_bounds(self, time):
        return self.case.start <= time <= self.case.end

    def fire(self, time):
        self.due = {nominal: due for nominal, due in self.due.items() if due != time}

    def edit(self, rules, now):
        open_from = min(self.pending() or now, now)
        before, self.due = self.due, {}
        for nominal, old in before.items():
            new = self.case.landing(nominal, *rules)
            too_early = old is not None and old < self.case.start
            if (old is None or too_early) and nominal.instant < now:
                continue  # Dropped for good.
            overdue = old is not None and not too_early and old <= now and nominal not in self.catching_up
            self.catching_up.discard(nominal)
            stays = new and ((overdue and new >= open_from) or (too_early and new < self.case.start))
            if new and new <= now and not stays:
                new = now
                self.catching_up.add(nominal)
            if new or nominal.instant >= now or overdue:
                self.due[nominal] = new


def test_each_nominal_time_fires_once_through_any_edits():
    for seed, rng in seeds(250):
        case = Case(rng)
        if len({nominal.instant for nominal in case.nominals}) < len(case.nominals):
            continue  # The times in a gap are one nominal time, which the ledger would count as several.

        def new_rules(case=case):
            return random_rules(case, case.rng.choice(["none", "skip", *["next", "previous"] * 2]))

        rules = new_rules()
        line, ledger = line_of(case, *rules), Ledger(case, rules)
        pending, settled, now = line.first(), case.start - TICK, case.start
        for _ in range(6):
            now += timedelta(hours=rng.choice([0, 2, 9, 30, 50]), minutes=rng.randrange(60), seconds=7.1)
            if now > case.end:
                break
            backlog = timedelta(hours=rng.choice([0, 0, 0, 5, 40]))
            while pending and pending.time <= now - backlog:
                assert pending.time == ledger.pending(), (seed, line)
                ledger.fire(pending.time)
                settled, pending = pending.time, line.after(pending.time)
            rules = new_rules()
            line, pending = line.with_calendar(
                rules[0], on_excluded=rules[1], pending=pending, settled=settled, now=now
            )
            ledger.edit(rules, now)
            assert (pending and pending.time) == ledger.pending(), (seed, line)
        for fire in fires_from(line, pending):
            assert fire.time == ledger.pending(), (seed, line)
            ledger.fire(fire.time)
        assert ledger.pending() is None, (seed, line)


PIECES = [
    *["0", "1", "5", "7", "12", "31", "59", "60", "007", "2030", "9" * 20],
    *"**??,-/LWC#RH:.",
    *["MON", "jan", "Dec", "DE", "@daily", "12-25", "2027-12-25", "03/04/2027", "09:00"],
    *' \t\n"\x00\ud800\u0663\u00b2',
]


def garbage(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 4)))


def assert_storable(error):
    assert b"\x00" not in str(error).encode()


def test_any_text_is_an_expression_or_is_refused():
    parsed = 0
    for _, rng in seeds(4000):
        fields = rng.choice(["0 0 12 * * ?", "0 0 12 ? * 2 *", "0 0 12 * * *", "0 12 * * *"]).split()
        for _ in range(rng.randint(1, 2)):
            fields[rng.randrange(len(fields))] = garbage(rng)
        try:
            cron = Cron(" ".join(fields))
        except InvalidSchedule as error:
            assert_storable(error)
            continue
        parsed += 1
        assert Cron(cron.expression).expression == cron.expression
        assert cron.describe()
        assert (cron.next_after(at("2027-01-01")) or at("2028-01-01")) > at("2027-01-01")
    assert parsed > 100


def test_any_value_is_a_calendar_rule_or_is_refused():
    fields = [name for name in CalendarRules().to_json() if name != "tz"]
    for _, rng in seeds(3000):
        odd = rng.choice([None, 5, 1.5, True, {}, b"x", float("nan"), 10**5000, at("2027-01-01"), [[]]])
        value = rng.choice([garbage(rng), garbage(rng), [garbage(rng), garbage(rng)], odd, [odd]])
        field = rng.choice(fields)
        try:
            rules = CalendarRules(**{field: value})
        except InvalidSchedule as error:
            refusal = error
        else:
            assert CalendarRules(**rules.to_json()) == rules
            continue
        assert refusal.field == field
        assert_storable(refusal)


def test_any_json_is_a_schedule_or_is_refused():
    samples = [
        {"type": "Cron", "expression": "@daily", "tz": "UTC"},
        {"type": "Every", "seconds": 5, "repeat": 2},
        {"type": "Every", "months": 1, "days": 1},
        {"type": "DailyWindow", "start": "09:00", "end": "17:00", "minutes": 5, "weekdays": ["MON"]},
        {"type": "At", "instant": "2027-01-01T00:00:00Z"},
    ]
    values = [None, -1, 0, 1e-9, 1.5, 1e300, float("inf"), float("nan"), True, "", "5", "\x00", [], [1], {}]
    accepted = 0
    for sample in samples:
        for key, value in ((key, value) for key in [*sample, "other"] for value in values):
            with contextlib.suppress(InvalidSchedule):
                schedule = schedule_from_json({**sample, key: value})
                assert schedule_from_json(schedule.to_json()) == schedule
                assert timeline(schedule).first()
                assert schedule.describe()
                accepted += 1
    assert accepted
