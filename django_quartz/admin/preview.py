"""A trigger's next fires, in its own zone."""

from datetime import datetime, tzinfo
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_quartz.admin.forms.trigger import can_restart
from django_quartz.forms.times import show_instant
from django_quartz.models import Trigger
from django_quartz.models.forecast import is_at_once
from django_quartz.models.unreadable import UnreadableSchedule
from django_quartz.schedules import Fire, Timeline

FIRES = 5


class ShownFire(NamedTuple):
    time: datetime
    text: str
    notes: list[str]


class Preview(NamedTuple):
    description: str
    fires: list[ShownFire]
    now: datetime
    zone: tzinfo
    #: Why there are no fires, or why they are only what would be.
    remark: str = ""


def preview(trigger: Trigger, now: datetime, zone: tzinfo | None = None) -> Preview:
    description, zone = trigger.schedule.describe(), zone or trigger.schedule.shown_zone
    if isinstance(trigger.schedule, UnreadableSchedule):
        return Preview(
            description, [], now, zone, _("Stored as: %(text)s") % {"text": trigger.schedule.text[:1000]}
        )
    if trigger.why_unreadable:
        return Preview(description, [], now, zone, trigger.why_unreadable)
    remark = ""
    if not trigger.is_live and can_restart(trigger):
        try:
            trigger, remark = trigger.as_rescheduled(now), _("If it were rescheduled:")
        except ValidationError as error:
            words = _("No more fires, and it can't be rescheduled as it is. %(why)s")
            return Preview(description, [], now, zone, words % {"why": error.messages[0]})
    if trigger.runs_after_others:
        return Preview(description, [], now, zone, _("It has no times of its own."))
    if trigger.paused_since:
        remark = _("If it were rescheduled and resumed:") if remark else _("If it were resumed:")
        trigger = trigger.as_resumed(now)
    timeline = trigger.timeline()
    fire = trigger.next_fire(timeline)
    fires: list[ShownFire] = []
    while fire and len(fires) < FIRES:
        fires.append(ShownFire(fire.time, show_instant(fire.time, zone), _notes(timeline, fire, zone)))
        # What becomes of the other overdue fires is up to the misfire policy.
        fire = timeline.after(max(fire.time, now))
    if fires and is_at_once(fires[0].time, now) and (remark or trigger.is_one_off):
        fires[0].notes.append(_("due at once"))
    if trigger.counts_from_end:
        for later in fires[1:]:
            later.notes.append(_("at the earliest"))
    if fires and trigger.schedule.is_counted:
        if fire is None and len(fires) < _count_few(trigger):
            words = ngettext(
                "%(schedule)s, of which %(count)d is left",
                "%(schedule)s, of which %(count)d are left",
                len(fires),
            )
            description = words % {"schedule": description, "count": len(fires)}
        elif trigger.start_at < min(now, fires[0].time):
            words = _("%(schedule)s, counted from %(start)s")
            description = words % {"schedule": description, "start": show_instant(trigger.start_at, zone)}
    return Preview(description, fires, now, zone, remark if fires else _("No more fires."))


def _count_few(trigger: Trigger) -> int:
    """How many fires its schedule has in all, as far as one more than are shown."""
    timeline = Timeline(schedule=trigger.schedule, start_at=trigger.start_at)
    count, fire = 0, timeline.first()
    while fire and count <= FIRES:
        count, fire = count + 1, timeline.after(fire.time)
    return count


def _notes(timeline: Timeline, fire: Fire, zone: tzinfo) -> list[str]:
    notes = []
    if fire.nominal != fire.time:
        notes.append(_("moved by the calendar from %(time)s") % {"time": show_instant(fire.nominal, zone)})
    if timeline.shifted_by_clock_change(fire):
        notes.append(_("moved by the clock change"))
    return notes
