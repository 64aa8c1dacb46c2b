from datetime import timedelta

from django_quartz.schedules import CalendarRules, Cron, Every, Fire

from .helpers import at, timeline

WEEKENDS = CalendarRules(tz="UTC", exclude_weekdays="SAT,SUN")
BUSINESS = CalendarRules(tz="UTC", exclude_weekdays="SAT,SUN", exclude_holidays="DE")


class Trigger:
    """Drives a timeline as the store does."""

    def __init__(self, when, start, calendar, on_excluded="skip"):
        schedule = Cron(when, tz="UTC") if isinstance(when, str) else when
        self.line = timeline(schedule, start, calendar=calendar, on_excluded=on_excluded)
        self.pending, self.settled = self.line.first(), at(start) - timedelta(microseconds=1)

    def run_until(self, now):
        fired = []
        while self.pending and self.pending.time <= at(now):
            self.settled = self.pending.time
            fired.append(f"{self.settled:%d %H:%M}")
            self.pending = self.line.after(self.settled)
        return fired

    def edit(self, now, calendar, on_excluded=None):
        self.line, self.pending = self.line.with_calendar(
            calendar, pending=self.pending, settled=self.settled, now=at(now), on_excluded=on_excluded
        )


def test_a_fire_that_was_moved_earlier_does_not_come_again():
    trigger = Trigger("0 0 18 L * ?", "2029-03-01", BUSINESS, "previous")
    assert trigger.run_until("2029-03-29 18:00") == ["29 18:00"]
    for now, calendar in [("2029-03-29 18:00", WEEKENDS), ("2029-03-30 19:00", None)]:
        trigger.edit(now, calendar)
        assert trigger.pending.time == at("2029-04-30 18:00")
    trigger.edit("2029-04-02", WEEKENDS)
    assert trigger.line.carry == ""


def test_a_fire_that_moves_into_the_past_comes_at_once():
    trigger = Trigger("0 0 18 L * ?", "2029-03-01", WEEKENDS, "previous")
    trigger.edit("2029-03-30 10:00", BUSINESS)
    assert trigger.pending == Fire(at("2029-03-30 10:00"), at("2029-03-31 18:00"))
    assert trigger.run_until("2029-05-01") == ["30 10:00", "30 18:00"]
    assert trigger.settled == at("2029-04-30 18:00")


def test_undoing_an_edit_in_time_puts_the_fire_back():
    trigger = Trigger("0 0 18 L * ?", "2029-03-01", WEEKENDS, "previous")
    trigger.edit("2029-03-30 10:00", BUSINESS)
    trigger.edit("2029-03-30 10:01", WEEKENDS)
    assert trigger.run_until("2029-04-01") == ["30 18:00"]


def test_a_catch_up_never_shares_its_time_with_a_fire_that_has_run():
    trigger = Trigger("0 0 9 * * ?", "2027-01-01", None, "previous")
    trigger.run_until("2027-01-01 09:00")
    trigger.edit("2027-01-01 09:00", WEEKENDS)
    assert trigger.pending == Fire(at("2027-01-01 09:00:00.000001"), at("2027-01-02 09:00"))


def test_several_fires_a_day_are_followed_one_by_one():
    trigger = Trigger("0 0 9,17 * * ?", "2027-01-01", WEEKENDS, "previous")
    assert trigger.run_until("2027-01-01 12:00") == ["01 09:00"]
    trigger.edit("2027-01-01 12:00", None)
    assert trigger.run_until("2027-01-04 12:00") == ["01 17:00", "02 17:00", "03 17:00", "04 09:00"]


def test_overdue_fires_stay_and_dropped_ones_do_not_return():
    trigger = Trigger("0 0 9 * * ?", "2027-01-01", WEEKENDS)
    trigger.edit("2027-01-05 12:00", CalendarRules(tz="UTC", exclude_dates=["2027-01-04"]))
    assert trigger.run_until("2027-01-06 12:00") == ["01 09:00", "05 09:00", "06 09:00"]


def test_an_overdue_one_off_stays_and_a_spent_one_stays_spent():
    trigger = Trigger(at("2027-01-01 09:00"), "2027-01-02", None)
    trigger.edit("2027-01-02", WEEKENDS)
    assert trigger.run_until("2027-01-02") == ["01 09:00"]
    trigger.edit("2027-01-02", CalendarRules(tz="UTC", exclude_weekdays="FRI-SUN"), "next")
    assert trigger.pending is None


def test_a_trigger_that_had_run_out_comes_back_for_times_still_to_come():
    trigger = Trigger(Every(days=1, repeat=2, tz="UTC"), "2027-01-01", WEEKENDS)
    assert trigger.run_until("2027-01-02 12:00") == ["01 00:00"]
    trigger.edit("2027-01-02 12:00", None)
    assert trigger.run_until("2028-01-01") == ["03 00:00"]


def test_c_days_and_plain_days_are_remembered_apart():
    trigger = Trigger("0 0 9 5C,6,8 * ?", "2027-06-01", WEEKENDS, "previous")
    assert trigger.run_until("2027-06-05 12:00") == ["04 09:00"]
    trigger.edit("2027-06-05 12:00", None)
    assert trigger.run_until("2027-06-30") == ["05 12:00", "08 09:00"]


def test_the_carry_stays_short_over_a_long_closure():
    closure = CalendarRules(tz="UTC", exclude_cron="* * * * 2-11 ?")
    trigger = Trigger("0 0 9,17 * * ?", "2027-01-31", closure, "previous")
    trigger.run_until("2027-01-31 12:00")
    trigger.edit("2027-01-31 12:00", None)
    assert 0 < len(trigger.line.carry) < 100
    assert {fire[3:] for fire in trigger.run_until("2027-12-01")} == {"17:00"}


def test_the_carry_stays_bounded_over_a_long_backlog():
    trigger = Trigger(Every(seconds=1), "2026-01-05", CalendarRules(tz="UTC", exclude_cron="* 0/7 * * * ?"))
    for minute in range(10):
        rules = CalendarRules(tz="UTC", exclude_cron=f"* {minute}/11 * * * ?")
        trigger.edit(f"2027-01-05 12:{minute:02}", rules)
        assert len(trigger.line.carry) < 2500
    assert trigger.pending.time == at("2026-01-05 00:10")


def test_both_passes_of_a_repeated_hour_count_as_fired():
    berlin = CalendarRules(tz="Europe/Berlin", exclude_weekdays="SUN")
    trigger = Trigger(Cron("0 15 * 31 10 ?", tz="Europe/Berlin"), "2027-10-29", berlin, "previous")
    assert trigger.run_until("2027-10-30 00:30") == ["29 22:15", "29 23:15", "30 00:15"]
    trigger.edit("2027-10-30 00:30", None)
    assert trigger.run_until("2027-10-31 03:00") == ["31 02:15"]
