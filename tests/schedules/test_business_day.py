from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from django_quartz.schedules import BusinessDay, CalendarRules, Fire, InvalidSchedule, schedule_from_json

from .brute_force import CLOCK_CHANGES, CODES, DAY, TICK, first_occurrence, seeds
from .helpers import BERLIN, at, fires_from, local, timeline

WEEKENDS = CalendarRules(tz=BERLIN, exclude_weekdays="SAT,SUN")
BAVARIA = CalendarRules(tz=BERLIN, exclude_weekdays="SAT,SUN", exclude_holidays="DE-BY")
THIRD = BusinessDay(3, at="09:00", tz=BERLIN)


def test_the_third_business_days_in_bavaria():
    days = local(timeline(THIRD, calendar=BAVARIA), 6, BERLIN)
    assert [day[5:] for day in days] == [
        f"{day} 09:00" for day in ("01-07", "02-03", "03-03", "04-05", "05-05", "06-03")
    ]


@pytest.mark.parametrize(
    ("n", "of", "days"),
    [
        (3, "month", ["01-05", "02-03"]),
        (-1, "quarter", ["03-31", "06-30"]),
        (-2, "year", ["12-30"]),
        (1, "week", ["01-04", "01-11"]),
        (23, "month", ["03-31", "12-31"]),  # The other months have too few.
    ],
)
def test_without_a_calendar_it_counts_monday_to_friday(n, of, days):
    assert local(timeline(BusinessDay(n, "18:00", of, "UTC")), len(days)) == [f"2027-{d} 18:00" for d in days]


def test_a_calendar_alone_says_which_days_count():
    assert local(timeline(THIRD, calendar=CalendarRules(exclude_dates="2027-01-02")), 1) == [
        "2027-01-04 08:00"
    ]


def test_a_calendar_in_another_zone_gives_its_dates():
    in_chicago = CalendarRules(tz="America/Chicago", exclude_weekdays="SAT,SUN")
    line = timeline(BusinessDay(1, "09:00", "week", "Asia/Tokyo"), calendar=in_chicago)
    assert local(line, 1, "Asia/Tokyo") == ["2027-01-04 09:00"]


def test_excluded_times_of_day_drop_a_fire_and_move_none():
    stocktaking = CalendarRules(tz=BERLIN, exclude_cron="* * 8-11 * FEB ?", base=WEEKENDS)
    assert local(timeline(THIRD, calendar=stocktaking), 2, BERLIN) == ["2027-01-05 09:00", "2027-03-03 09:00"]


def test_a_day_that_no_period_has_never_comes():
    assert timeline(BusinessDay(24)).first() is None


def test_a_stored_fire_is_the_only_one_of_its_period_when_the_holidays_have_changed_since():
    stored = timeline(THIRD, calendar=WEEKENDS).first()
    line = timeline(THIRD, calendar=BAVARIA)
    february = at("2027-02-03 09:00", BERLIN)
    assert line.following(stored).time == february
    assert line.settle_misfire(stored, at("2027-01-20"), "fire_all").following.time == february


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (THIRD, "At 09:00 on the 3rd business day of every month (Europe/Berlin)"),
        (
            BusinessDay(-1, "6 pm", "quarter", "UTC"),
            "At 18:00 on the last business day of every quarter (UTC)",
        ),
        (
            BusinessDay(-2, of="week", tz="UTC"),
            "At 00:00 on the 2nd-to-last business day of every week (UTC)",
        ),
    ],
)
def test_words_and_round_trips(schedule, words):
    assert schedule.describe() == words
    assert schedule_from_json(schedule.to_json()) == eval(repr(schedule)) == schedule


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        *[({"n": n}, "n") for n in (0, 32, -32, True, "3", 2.5, None)],
        ({"n": 8, "of": "week"}, "n"),
        ({"n": 1, "of": "day"}, "of"),
        ({"n": 1, "of": []}, "of"),
        ({"n": 1, "at": "25:00"}, "at"),
        ({"n": 1, "tz": "Bavaria"}, "tz"),
    ],
)
def test_refusals(arguments, field):
    with pytest.raises(InvalidSchedule) as refusal:
        BusinessDay(**arguments)
    assert refusal.value.field == field


def period_of(day, of):
    if of == "week":
        return day.isocalendar()[:2]
    return day.year, (day.month - 1) // {"month": 1, "quarter": 3, "year": 12}[of]


class Case:
    """Some periods around a change of the clocks, and their fires by a scan of every day."""

    def __init__(self, rng, periods):
        self.rng = rng
        name, day = rng.choice(CLOCK_CHANGES)
        self.zone, of = ZoneInfo(name), rng.choice(periods)
        self.length = {"week": 7, "month": 31, "quarter": 92, "year": 366}[of]
        n = rng.choice([1, -1]) * rng.choice([1, 2, rng.randint(1, self.length * 6 // 7)])
        self.schedule = BusinessDay(n, rng.choice([time(0), time(2, 30), time(9), time(23, 30)]), of, name)
        self.days = [day + offset * DAY for offset in range(-3 * self.length, 5 * self.length)]
        self.start = at(f"{day - rng.randint(0, self.length) * DAY} {rng.randrange(24):02}:00")
        self.end = self.start + 3 * self.length * DAY

    def calendar(self):
        if self.rng.random() < 0.15:
            return None
        return CalendarRules(
            tz=self.rng.choice([self.zone, "UTC"]),
            exclude_weekdays=self.rng.choice([[], ["SUN"], ["SAT", "SUN"]]),
            exclude_dates=self.rng.sample(self.days, self.rng.randint(0, len(self.days) // 4)),
        )

    def fires(self, calendar):
        """By period. The first and the last of `days` are only part of theirs, and out of bounds."""
        closed = set(calendar.exclude_dates if calendar else ())
        weekends = calendar.exclude_weekdays if calendar else ("SAT", "SUN")
        open_days, n = {}, self.schedule.n
        for day in self.days:
            if day not in closed and CODES[day.weekday()] not in weekends:
                open_days.setdefault(period_of(day, self.schedule.of), []).append(day)
        return {
            period: first_occurrence(datetime.combine(days[n - (n > 0)], self.schedule.at), self.zone)
            for period, days in open_days.items()
            if len(days) >= abs(n)
        }


def test_fires_and_misfires_agree_with_a_scan():
    for seed, rng in seeds(150):
        case = Case(rng, ["week", "week", "month", "month", "quarter", "year"])
        calendar, on_excluded = case.calendar(), rng.choice(["skip", "next", "previous"])
        line = timeline(
            case.schedule, case.start, end_at=case.end, calendar=calendar, on_excluded=on_excluded
        )
        expected = [time for time in case.fires(calendar).values() if case.start <= time <= case.end]
        assert list(fires_from(line, line.first())) == [Fire(time, time) for time in expected], (seed, line)
        if expected:
            missed = line.settle_misfire(line.first(), case.end, "skip").missed
            assert missed == (expected[0], expected[-1], len(expected), True), (seed, line)


def test_through_any_edits_a_period_has_one_fire_at_most_and_none_is_lost():
    for seed, rng in seeds(100):
        case = Case(rng, ["week", "month"])
        line = timeline(case.schedule, case.start, end_at=case.end, calendar=case.calendar())
        pending, settled, now = line.first(), case.start - TICK, case.start
        fired, over = [], set()

        def period(fire, case=case):
            return period_of(fire.nominal.astimezone(case.zone).date(), case.schedule.of)

        while now < case.end - case.length * DAY:
            now += timedelta(days=rng.choice([0, 0, 1, 2, case.length / 3]), minutes=rng.randrange(600) + 0.1)
            while pending and pending.time <= now:
                fired.append(period(pending))
                settled, pending = pending.time, line.after(pending.time)
            before, calendar = case.fires(line.calendar), case.calendar()
            line, pending = line.with_calendar(calendar, pending=pending, settled=settled, now=now)
            after = case.fires(calendar)
            over |= {*fired, *(its for its, time in before.items() if case.start <= time <= now)}
            to_come = [time for its, time in after.items() if its not in over and now < time <= case.end]
            owed = {its for its in after if its not in over and after[its] <= now < before.get(its, now)}
            if owed:
                assert (pending.time, period(pending)) == (now, *owed), (seed, line)
            elif pending and pending.time == now:  # Its period had too few days until now.
                assert period(pending) not in [*fired, *before], (seed, line)
            else:
                assert (pending and pending.time) == min(to_come, default=None), (seed, line)
        fired += map(period, fires_from(line, pending))
        assert len(fired) == len(set(fired)), (seed, line)


def test_a_period_whose_day_came_before_the_start_can_still_get_its_fire():
    line = timeline(THIRD, "2027-01-06", calendar=WEEKENDS)
    settled, pending = line.start_at - TICK, line.first()
    line, pending = line.with_calendar(BAVARIA, pending=pending, settled=settled, now=at("2027-01-06 12:00"))
    assert pending.time == at("2027-01-07 09:00", BERLIN)
    now, day_earlier = at("2027-01-06 13:00"), replace_dates(WEEKENDS, date(2027, 1, 1))
    line, pending = line.with_calendar(day_earlier, pending=pending, settled=settled, now=now)
    assert pending == Fire(now, at("2027-01-06 09:00", BERLIN))


def test_an_overdue_fire_stays_one_when_its_day_moves():
    line = timeline(THIRD, calendar=BAVARIA)
    settled, now = at("2027-01-01"), at("2027-01-08")
    for calendar in (WEEKENDS, replace_dates(BAVARIA, date(2027, 1, 4)), BAVARIA):
        edited, pending = line.with_calendar(calendar, pending=line.first(), settled=settled, now=now)
        fires = fires_from(replace(edited, end_at=at("2027-02-20")), pending)
        assert [fire.nominal.month for fire in fires] == [1, 2]


def replace_dates(calendar, *dates):
    return CalendarRules(**calendar.to_json() | {"exclude_dates": dates})
