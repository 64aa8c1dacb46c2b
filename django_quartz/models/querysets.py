"""What the querysets share: reads that avoid replicas, locks, and an update() that keeps rows sound."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar, cast

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Concat

from django_quartz import db
from django_quartz.jobs.values import clean_data, same_json
from django_quartz.validation import invalid

if TYPE_CHECKING:
    from django_quartz.models.editable import EditableModel
    from django_quartz.models.job_queryset import JobDetailQuerySet
    from django_quartz.models.trigger_queryset import TriggerQuerySet

Row = TypeVar("Row", bound=models.Model)
Edited = TypeVar("Edited", bound="EditableModel")


class PrimaryQuerySet(models.QuerySet[Row]):
    @property
    def db(self) -> str:
        return getattr(self, "_db", None) or db.alias()

    def locked(self, *, skip_locked: bool = False) -> Self:
        """The rows, locked until the transaction ends. A fixed order keeps deadlocks rare."""
        no_key = db.connection().features.has_select_for_no_key_update
        return self.select_for_update(no_key=no_key, skip_locked=skip_locked).order_by("pk")

    def whole_rows(self) -> list[Row]:
        """The rows in order, with every column. It sorts only their ids: MySQL can't sort large JSON."""
        ids = self.ids()
        rows = self.model._default_manager.in_bulk(ids)
        return [rows[pk] for pk in ids if pk in rows]

    def ids(self) -> list[int]:
        return list(self.values_list("pk", flat=True))


def jobs() -> "JobDetailQuerySet":
    """JobDetail.objects, for the modules that JobDetail imports."""
    return cast("JobDetailQuerySet", apps.get_model("django_quartz", "JobDetail").objects.all())


def triggers() -> "TriggerQuerySet":
    """Trigger.objects, for the modules that Trigger imports."""
    return cast("TriggerQuerySet", apps.get_model("django_quartz", "Trigger").objects.all())


def key_of_job(path: str = "") -> Concat:
    """The key of the job at the end of a path, such as "trigger__job__"."""
    return Concat(f"{path}group", models.Value("."), f"{path}name", output_field=models.CharField())


def is_expression(value: object) -> bool:
    return hasattr(value, "resolve_expression")


def equal_by_index(column: str, value: Any) -> models.Q:
    if db.connection().vendor == "postgresql":
        # Given an equality, it may walk the whole table by id, hoping to meet a match soon.
        return models.Q((f"{column}__gte", value), (f"{column}__lte", value))
    return models.Q((column, value))


class EditableQuerySet(PrimaryQuerySet[Edited]):
    #: Sorted by these columns, of which the last is the id, rows take their locks in the common order.
    lock_order: ClassVar[tuple[str, ...]] = ("pk",)

    def update(self, **values: Any) -> int:
        """Like Django's, except that it keeps fire times right and refuses what would break a fire."""
        fields = [self.model._meta.get_field(name) for name in values]
        for field in fields:
            if not getattr(field, "editable", False):
                raise invalid(field.name, "Is the scheduler's to set.")
        names = [field.name for field in fields]
        needs_save = any(name in self.model.timing_fields for name in names)
        if "data" in values and not is_expression(values["data"]):
            as_stored = clean_data(values["data"], typed=True)
            if same_json(as_stored, values["data"] or {}):
                values["data"] = as_stored
            else:  # It isn't plain JSON, so each row's target has to say whether it takes that.
                needs_save = True
        if needs_save:
            save = self._saver(values)
            return db.transact(lambda: self._save_each(values, save))
        return db.transact(lambda: self._update_and_check(names, values))

    def delete(self) -> tuple[int, dict[str, int]]:
        def delete() -> tuple[int, dict[str, int]]:
            for rows in self._in_batches():
                rows.prepare_deletion()
            return super(EditableQuerySet, self).delete()

        return db.transact(delete)

    delete.alters_data = True  # type: ignore[attr-defined]
    delete.queryset_only = True  # type: ignore[attr-defined]

    def prepare_deletion(self) -> None:
        """Locks the rows, and refuses if code still declares one."""
        self.take_locks()
        for row in self.filter(declared__in=[True]):
            if row.is_still_declared:
                raise ValidationError(f"{row} is declared in code. Remove it there first.")

    def bulk_create(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("bulk_create() would skip what save() works out. Use schedule_many() or create().")

    def bulk_update(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("bulk_update() would undo what has been stored since. Use save() or update().")

    def update_locked(self, **values: Any) -> int:
        """A bare UPDATE, for code that has locked the rows and keeps them consistent itself."""
        return super().update(version=models.F("version") + 1, **values)

    def _ids_in_lock_order(self) -> list[int]:
        return [row[-1] for row in sorted(set(self.values_list(*self.lock_order)))]

    def _in_batches(self) -> Iterator[Self]:
        for batch in db.batches(self._ids_in_lock_order()):
            yield cast(Self, self.model._base_manager.filter(pk__in=batch))

    def take_locks(self) -> None:
        """Locks the rows, after whatever comes before them in the order of locks."""
        self.locked().ids()

    def _check_update(self, names: Collection[str]) -> None:
        """Refuses what update() has just written to these fields, if a fire would fail with it."""

    def _saver(self, values: dict[str, Any]) -> Callable[[Edited], None]:
        """What saves a row that update() has given these values."""
        return self.model.save

    def _save_each(self, values: dict[str, Any], save: Callable[[Edited], None]) -> int:
        count = 0
        for rows in self._in_batches():
            for row in rows.defer(*self.model.bulky_fields).order_by(*self.lock_order):
                for name, value in values.items():
                    setattr(row, name, value)
                save(row)
                count += 1
            if "data" in values:  # save() has checked only the keys that changed.
                rows._check_update(["data"])
        return count

    def _update_and_check(self, names: list[str], values: dict[str, Any]) -> int:
        """Checks afterwards, since a value may be an expression that only the database can work out."""
        count = 0
        for rows in self._in_batches():
            rows.take_locks()
            declared = rows.filter(declared__in=[True]).only("declared", *names)
            before = declared.in_bulk()
            count += self.filter(pk__in=rows.ids()).update_locked(**values)
            for row in declared:
                old = before[row.pk]
                row.refuse_if_owned_by_code(
                    name for name in names if not same_json(getattr(old, name), getattr(row, name))
                )
            rows._check_update(names)
        return count
