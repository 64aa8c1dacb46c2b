"""Recent and coming runs by job, as marks on a line. Its cost is bounded however many there are."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from django.db.models import F, Min, Q
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from django_quartz.admin.failures import spells_of_failure
from django_quartz.admin.lists import last_runs
from django_quartz.admin.triggers import load_calendars
from django_quartz.health import Cluster, label, stamp
from django_quartz.models import Execution, JobDetail, Thinning, Trigger
from django_quartz.models.unreadable import Unreadable
from django_quartz.templatetags.quartz_admin import sign, tone

#: How far the picture reaches to each side of now.
REACHES = {
    "5m": (timedelta(minutes=5), _("5 minutes")),
    "1h": (timedelta(hours=1), _("1 hour")),
    "1d": (timedelta(days=1), _("1 day")),
}
MAX_JOBS = 12
MAX_RUNS = 400
MAX_TRIGGERS = 100
#: What falls into the same slot of the line is drawn as one mark.
SLOTS = 240
#: Which state a slot shows, the most important last.
_TONES = ("quiet", "good", "active", "warning", "bad")
_COLUMNS = ("status", "scheduled_time", "started_at", "finished_at")


class Mark(NamedTuple):
    #: A run's status; "coming"; or "unread" where there are more runs than were read.
    state: str
    first: int
    last: int
    title: str
    run_id: int | None = None

    @property
    def left(self) -> str:
        return f"{self.first / SLOTS:.2%}"

    @property
    def width(self) -> str:
        return f"{(self.last + 1 - self.first) / SLOTS:.2%}"

    @property
    def middle(self) -> str:
        return f"{(self.first + self.last + 1) / 2 / SLOTS:.2%}"

    @property
    def tone(self) -> str:
        return tone(self.state)

    @property
    def sign(self) -> str:
        """Success is the plain mark."""
        return "" if self.state == "succeeded" else sign(self.state)


@dataclass
class Lane:
    name: str
    job_id: int | None = None
    marks: list[Mark] = field(default_factory=list)


@dataclass
class Picture:
    cluster: Cluster
    reach: timedelta
    lanes: list[Lane] = field(default_factory=list)
    is_partial: bool = False
    reaches = [(key, name) for key, (_length, name) in REACHES.items()]

    @property
    def now(self) -> datetime:
        return self.cluster.now

    @property
    def start(self) -> datetime:
        return self.now - self.reach

    @property
    def end(self) -> datetime:
        return self.now + self.reach

    @property
    def step(self) -> timedelta:
        return 2 * self.reach / SLOTS

    def signed_states(self) -> list[str]:
        return sorted({mark.state for lane in self.lanes for mark in lane.marks if mark.run_id and mark.sign})

    def has_unread(self) -> bool:
        return any(mark.state == "unread" for lane in self.lanes for mark in lane.marks)

    def ticks(self) -> list[str]:
        form = "%H:%M:%S" if self.reach < timedelta(days=1) else "%m-%d %H:%M"
        return [timezone.localtime(self.start + self.reach * n / 2).strftime(form) for n in range(5)]

    def unread_until(self, runs: list[Any], *, is_thinned: bool = False) -> datetime | None:
        """Where the runs that were read begin, if earlier ones may belong in the picture."""
        if len(runs) < (1 if is_thinned else MAX_RUNS):
            return None
        first: datetime = runs[0].started_at or runs[0].scheduled_time
        return first if first > self.start else None

    def add_lane(
        self, lane: Lane, runs: list[Any], triggers: Iterable[Trigger], unread: datetime | None
    ) -> None:
        if unread:
            title = gettext("Of the earlier runs, only failures are drawn")
            lane.marks.append(Mark("unread", 0, self._slot(unread) - 1, title))
        lane.marks += [*self._past(self.cluster.as_seen(runs)), *self._coming(triggers)]
        if any(mark.state != "unread" for mark in lane.marks):
            self.lanes.append(lane)

    def _slot(self, instant: datetime) -> int:
        return min(max((instant - self.start) // self.step, 0), SLOTS - 1)

    def _past(self, runs: list[Any]) -> Iterator[Mark]:
        slots: dict[int, Any] = {}
        for run in sorted(runs, key=lambda run: _TONES.index(tone(run.status))):
            began = run.started_at or run.scheduled_time
            ended = (run.finished_at or self.now) if run.started_at else began
            if ended >= self.start:
                slots |= dict.fromkeys(range(self._slot(began), self._slot(ended) + 1), run)
        for first, last in _stretches({slot: run.status for slot, run in slots.items()}):
            run = slots[last]
            title = f"{label(run.status)}, {stamp(run.started_at or run.scheduled_time)}"
            yield Mark(run.status, first, last, title, run.id)

    def _coming(self, triggers: Iterable[Trigger]) -> Iterator[Mark]:
        slots: dict[int, datetime] = {}
        for trigger in triggers:
            with suppress(Unreadable):
                timeline = trigger.timeline()
                fire = trigger.next_fire(timeline)
                while fire and fire.time < self.end:
                    slot = self._slot(max(fire.time, self.now))
                    slots.setdefault(slot, fire.time)
                    while slot in slots:
                        slot += 1
                    fire = timeline.first(self.start + self.step * slot)
        for first, last in _stretches(dict.fromkeys(slots, "")):
            yield Mark("coming", first, last, gettext("Due %(time)s") % {"time": stamp(slots[first])})


def draw(cluster: Cluster, reach: str, notable: list[Execution]) -> Picture:
    """A lane for each of some standing jobs, first those of the `notable` runs, and one for one-offs."""
    picture = Picture(cluster, REACHES[reach][0])
    newest = list(
        Execution.objects.order_by("-pk").values_list("id", "job_id", *_COLUMNS, named=True)[:MAX_RUNS]
    )
    jobs = _standing_jobs(picture, notable, newest)
    picture.is_partial = len(jobs) > MAX_JOBS
    jobs = sorted(jobs[:MAX_JOBS], key=lambda job: job.key)
    runs = last_runs([job.pk for job in jobs], MAX_RUNS, *_COLUMNS)
    due = Trigger.objects.filter(due_at__lte=picture.end).defer(*Trigger.bulky_fields).order_by("due_at")
    triggers = list(due.filter(job__in=jobs)[: MAX_TRIGGERS + 1])
    one_offs = list(due.filter(job__durable=False)[: MAX_TRIGGERS + 1])
    picture.is_partial |= max(len(triggers), len(one_offs)) > MAX_TRIGGERS
    load_calendars([*triggers, *one_offs])
    its_jobs = JobDetail.objects.filter(pk__in={run.job_id for run in newest}, durable=True)
    standing = set(its_jobs.values_list("pk", flat=True))
    thinned = Thinning.objects.filter(pk__in=list(runs), last_run_id__gt=0).ids()
    unread = {job.pk: picture.unread_until(runs[job.pk], is_thinned=job.pk in thinned) for job in jobs}
    others_unread = picture.unread_until(newest[::-1])
    crowded = [job_id for job_id, until in unread.items() if until]
    spells = spells_of_failure(crowded, picture.start, picture.step) if crowded or others_unread else []
    for job in jobs:
        its = [*runs[job.pk], *(spell for spell in spells if spell.standing_job == job.pk)]
        its += [run for run in notable if run.job_id == job.pk]
        its_triggers = [trigger for trigger in triggers if trigger.job_id == job.pk]
        picture.add_lane(Lane(job.key, job.pk), its, its_triggers, unread[job.pk])
    others = [run for run in newest if run.job_id not in standing]
    others += [spell for spell in spells if spell.standing_job is None]
    picture.add_lane(Lane(gettext("One-off jobs")), others, one_offs, others_unread)
    return picture


def _standing_jobs(picture: Picture, notable: list[Execution], newest: list[Any]) -> list[JobDetail]:
    in_reach = Q(due_at__lte=picture.end) | Q(previous_fire_time__gte=picture.start)
    by_job = Trigger.objects.filter(in_reach, job__durable=True).values("job").annotate(due=Min("due_at"))
    soonest = by_job.order_by(F("due").asc(nulls_last=True), "job").values_list("job", flat=True)
    recent = [run.job_id for run in notable if (run.finished_at or picture.now) >= picture.start]
    # A backfill, a rerun or a chained fire runs for a time that may be long past.
    started = [run.job_id for run in newest if run.started_at and run.started_at >= picture.start]
    ids = list(dict.fromkeys([*recent, *soonest[: MAX_JOBS + 1], *started]))
    jobs = JobDetail.objects.filter(pk__in=ids, durable=True).only("group", "name").in_bulk()
    return [jobs[pk] for pk in ids if pk in jobs]


def _stretches(states: dict[int, str]) -> Iterator[tuple[int, int]]:
    """The first and last of each series of neighbouring slots in one state."""
    for state, group in groupby(range(SLOTS), states.get):
        if state is not None:
            slots = list(group)
            yield slots[0], slots[-1]
