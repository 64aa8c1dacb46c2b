from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models
from django.utils.translation import gettext_lazy as _

from django_quartz import db
from django_quartz.clock import local_now
from django_quartz.models.editable import EditableModel, NameTaken, alters_data
from django_quartz.models.fields import ExactCharField, as_validation_error
from django_quartz.models.forecast import within_forecast
from django_quartz.models.querysets import EditableQuerySet
from django_quartz.schedules import CalendarRules, Fire
from django_quartz.schedules.calendars.ics_days import read_ics
from django_quartz.schedules.calendars.ics_import import IcsImport
from django_quartz.validation import check_instant, check_name, check_text, invalid, suggestion

if TYPE_CHECKING:
    from django_quartz.models.trigger import Trigger
    from django_quartz.models.trigger_queryset import TriggerQuerySet

RULE_FIELDS = (
    "tz",
    "exclude_dates",
    "exclude_weekdays",
    "exclude_monthdays",
    "exclude_annual",
    "exclude_between",
    "only_between",
    "exclude_cron",
    "exclude_holidays",
)
_RULE_COLUMNS = ("base_id", *RULE_FIELDS)
_SHARE_LOCKS = {"postgresql": "FOR SHARE", "mysql": "LOCK IN SHARE MODE"}


def read_list(name: str, value: Any) -> set[Any]:
    """The items of a rule that is a list, as they are stored."""
    with as_validation_error(name):
        return set(CalendarRules(**{name: value}).to_json()[name])


def merged(shown: set[Any], typed: set[Any], stored: set[Any]) -> set[Any]:
    """Edits of a list count item by item, so that two people can each add a day."""
    return (stored - (shown - typed)) | (typed - shown)


class CalendarQuerySet(EditableQuerySet["Calendar"]):
    def hold(self, calendar: "Calendar | str | None") -> "Calendar | None":
        """A calendar, given by row or name, as it is now and will stay until this transaction ends."""
        if calendar is None:
            return None
        value: int | str
        if isinstance(calendar, Calendar):
            column, value = "id", calendar.pk
        else:
            check_name("calendar", calendar, 200)
            column, value = "name", calendar
        # A shared lock, which the ORM lacks: views that use one calendar mustn't wait for each other.
        lock = _SHARE_LOCKS.get(db.connection().vendor, "")
        query = f"SELECT * FROM django_quartz_calendar WHERE {column} = %s {lock}"
        found = next(iter(self.raw(query, [value], using=self.db)), None)
        if found is None:
            hint = suggestion(calendar, self.values_list("name", flat=True)) or " Create and save it first."
            raise invalid("calendar", f"There is no calendar {str(calendar)!r}.{hint}")
        return found

    def with_bases(self, ids: set[int] | None = None) -> dict[int, "Calendar"]:
        """These calendars by id, or all, each joined to its chain of bases in a query a level."""
        calendars: dict[int, Calendar] = self.in_bulk() if ids is None else {}
        while ids:
            calendars |= self.in_bulk(ids)
            ids = {c.base_id for c in calendars.values() if c.base_id} - calendars.keys()
        for calendar in calendars.values():
            calendar.base = calendars[calendar.base_id] if calendar.base_id else None
        return calendars


class Calendar(EditableModel):
    """Times at which the triggers that use it don't fire."""

    id = models.BigAutoField(primary_key=True)
    name = ExactCharField(_("name"), max_length=200, unique=True)
    description = models.TextField(_("description"), blank=True)
    tz = models.CharField(_("time zone"), max_length=100, blank=True)
    base = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="derived",
        verbose_name=_("base"),
        help_text=_("Whatever the base excludes is excluded here too."),
    )
    exclude_dates = models.JSONField(_("exclude dates"), default=list, blank=True)
    exclude_weekdays = models.JSONField(_("exclude weekdays"), default=list, blank=True)
    exclude_monthdays = models.JSONField(_("exclude days of the month"), default=list, blank=True)
    exclude_annual = models.JSONField(_("exclude every year"), default=list, blank=True)
    exclude_between = models.JSONField(_("exclude between"), default=list, blank=True)
    only_between = models.JSONField(_("only between"), default=list, blank=True)
    exclude_cron = models.TextField(_("exclude by cron expression"), blank=True)
    exclude_holidays = models.CharField(_("exclude public holidays"), max_length=200, blank=True)

    declared = models.BooleanField(_("declared in code"), default=False, editable=False)
    retired = models.BooleanField(_("retired"), default=False, editable=False)

    objects: ClassVar[CalendarQuerySet] = CalendarQuerySet.as_manager()  # type: ignore[assignment]
    timing_fields = ("base", *RULE_FIELDS)

    if TYPE_CHECKING:
        triggers: TriggerQuerySet

    class Meta:
        verbose_name = _("calendar")
        verbose_name_plural = _("calendars")
        base_manager_name = "objects"

    def __str__(self) -> str:
        return self.name

    @property
    def follows_base_zone(self) -> bool:
        return self.base is not None and not str(self.tz or "").strip()

    def rules(self) -> CalendarRules:
        """This calendar's rules, on top of its bases'."""
        chain = [self]
        while (base := chain[-1].base) is not None:
            if base in chain:
                raise invalid("base", f"The chain of bases leads back to {base.name!r}. Choose another base.")
            chain.append(base)
        rules: CalendarRules | None = None
        for calendar in reversed(chain):
            try:
                with as_validation_error("base", *RULE_FIELDS):
                    values = {name: getattr(calendar, name) for name in RULE_FIELDS}
                    if rules and calendar.follows_base_zone:
                        values["tz"] = rules.tz
                    rules = CalendarRules(**values, base=rules)
            except ValidationError as error:
                if calendar is self:
                    raise
                message = f"The base {calendar.name!r} needs repair: {error.messages[0]}"
                raise invalid("base", message) from error
        assert rules is not None
        return rules

    @cached_property
    def stored_rules(self) -> CalendarRules:
        """rules(), worked out once, for a calendar that isn't being edited."""
        return self.rules()

    @cached_property
    def why_unreadable(self) -> str:
        """Why this process can't work out the stored rules, or "" if it can."""
        try:
            self.stored_rules  # noqa: B018
        except ValidationError as error:
            return " ".join(error.messages)
        return ""

    def includes(self, instant: datetime) -> bool:
        check_instant("instant", instant)
        return self.rules().includes(instant)

    @alters_data
    def import_ics(self, content: bytes | str) -> IcsImport:
        """Adds the days of an iCalendar file's all-day events to those that are excluded, and saves."""
        return self.add_found(self.find_in_ics(content))

    def find_in_ics(self, content: bytes | str) -> IcsImport:
        """The half of import_ics() that may take seconds, and needs no lock."""
        zone = ZoneInfo(self.rules().to_json()["tz"])
        with as_validation_error("content"):
            return read_ics(content, zone, local_now().astimezone(zone).date())

    @alters_data
    def add_found(self, found: IcsImport) -> IcsImport:
        return db.transact(partial(self._add_days, found), changing=self)

    def _add_days(self, found: IcsImport) -> IcsImport:
        new_dates = self._add_to("exclude_dates", {day.isoformat() for day in found.dates})
        new_annual = self._add_to("exclude_annual", set(found.annual))
        self.save()
        dates = tuple(day for day in found.dates if day.isoformat() in new_dates)
        return replace(found, dates=dates, annual=tuple(sorted(new_annual)))

    def _add_to(self, name: str, days: set[str]) -> set[str]:
        """Puts them and this instance's edits on top of the list as stored now. Gives the new ones."""
        shown: set[str] = set()
        stored: set[str] = set()
        typed = read_list(name, getattr(self, name))
        if not self._state.adding:
            self._forget_rolled_back_saves()
            shown = read_list(name, self.as_loaded(name))
            self._as_queryset().take_locks()
            self.refresh_around_edits(name)
            self.refuse_if_owned_by_code([name])
            stored = read_list(name, getattr(self, name))
        setattr(self, name, sorted(merged(shown, typed, stored) | days))
        return days - stored

    def validate(self) -> None:
        check_name("name", self.name, 200)
        check_text("description", self.description, 10_000)
        if not self._state.adding and self.edits().keys().isdisjoint(_RULE_COLUMNS):
            return  # Rules that this process can't read stay as they are.
        rules = self.rules()
        with as_validation_error("__all__", *RULE_FIELDS):
            rules.require_some_time(local_now())
        self.__dict__.update(rules.to_json() | ({"tz": ""} if self.follows_base_zone else {}))

    def save_declaration(self) -> None:
        """save(), for the sync, which alone may change a declared calendar."""
        self._save_by(self._insert, partial(self._update, by_code=True))

    def store(self) -> None:
        self.__dict__.pop("stored_rules", None)
        self.__dict__.pop("why_unreadable", None)
        try:
            self._save_changes()
        except IntegrityError as error:
            raise NameTaken(f"There is already a calendar {self.name!r}.") from error

    def _insert(self) -> None:
        self.base = Calendar.objects.hold(self.base)
        self.validate()
        self.store()

    def _update(self, edits: dict[str, Any], loaded: dict[str, Any], *, by_code: bool = False) -> None:
        family = self._lock_with_derived()
        before = Calendar.objects.with_bases(family)
        self._rebase(Calendar.objects.get(pk=self.pk), edits, loaded)
        self.base = Calendar.objects.hold(self.base)
        old = before[self.pk]
        if old.follows_base_zone and not (self.base or self.tz or by_code or old.why_unreadable):
            self.tz = old.stored_rules.to_json()["tz"]  # Losing its base shouldn't shift its own rules.
        self.validate()
        edits = self.edits()
        if not by_code:
            self.check_edits()
        self.store()
        if edits.keys().isdisjoint(_RULE_COLUMNS):
            return
        is_repair = bool(old.why_unreadable)
        for pk, calendar in Calendar.objects.with_bases(family).items():
            # One that needs a repair of its own recomputes its triggers then.
            if pk in family and not (is_repair and calendar.why_unreadable):
                calendar._recompute_triggers(before[pk])

    def _as_queryset(self) -> CalendarQuerySet:
        return Calendar.objects.filter(pk=self.pk)

    def _lock_with_derived(self) -> set[int]:
        family = newest = set(self._as_queryset().locked().ids())
        while newest:
            newest = set(Calendar.objects.filter(base__in=newest).locked().ids()) - family
            family = family | newest
        return family

    def _recompute_triggers(self, before: "Calendar") -> None:
        if not before.why_unreadable and self.stored_rules == before.stored_rules:
            return
        found: dict[Hashable, Fire] = {}
        revived = []

        def recompute(trigger: "Trigger", now: datetime) -> None:
            if not trigger.is_regular:  # A retry keeps its time.
                return
            was_complete = trigger.pending is None
            with _blaming(trigger):
                trigger.follow_calendar(before, now, found)
            if was_complete and trigger.pending:
                revived.append(trigger.pk)

        # Also where the next fire stays: a node that has read ahead would find the next by old rules.
        within_forecast(self.triggers.all()).change_each(recompute, touch=True)
        for batch in db.batches(revived):  # While they were complete, a key that they need may have gone.
            for trigger in self.triggers.filter(pk__in=batch).whose_keys_matter().iterator(20):
                with _blaming(trigger):
                    trigger.check_keys()


@contextmanager
def _blaming(trigger: "Trigger") -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError(f"{trigger.key} uses this calendar. {' '.join(error.messages)}") from error
