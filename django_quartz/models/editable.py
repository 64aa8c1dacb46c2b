"""What the models that people edit share: saves that write only what was edited."""

from collections.abc import Callable, Collection, Iterable
from copy import copy, deepcopy
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import IntegrityError, models

from django_quartz import db
from django_quartz.jobs.values import ABSENT, as_map, changed_keys, same_json, with_changes
from django_quartz.models.open_save import OpenSave
from django_quartz.models.querysets import EditableQuerySet
from django_quartz.schedules import Schedule
from django_quartz.validation import invalid

Method = TypeVar("Method", bound=Callable[..., Any])

_MUTABLE = (dict, list)
#: Stores edits, given them and the values that the instance was loaded with.
_Update = Callable[[dict[str, Any], dict[str, Any]], None]


@cache
def _attnames(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def same_value(one: Any, other: Any) -> bool:
    """Whether a field that has one needn't be written to have the other."""
    return one.same_as(other) if isinstance(one, Schedule) else same_json(one, other)


class NameTaken(ValidationError, IntegrityError):
    """Bad input to a caller, and to get_or_create() the sign that another transaction was first."""

    def __init__(self, message: str) -> None:
        super().__init__({"name": message})


def alters_data(method: Method) -> Method:
    """Keeps templates from calling it, as `{{ job.pause }}` for `{{ job.paused }}` would."""
    method.alters_data = True  # type: ignore[attr-defined]
    return method


class EditableModel(models.Model):
    """A row that people edit while schedulers write to it, so an old copy must never win."""

    #: Grows with every write. A claim holds only if the rows that it was planned from are unchanged.
    version = models.BigIntegerField(default=0, editable=False)

    #: The fields whose edits change when something fires.
    timing_fields: ClassVar[Collection[str]] = ()
    #: The fields that people may edit on a declared row. Code owns the others.
    free_fields: ClassVar[Collection[str]] = ()
    #: Columns that may hold a megabyte each, and that operations on many rows leave in the database.
    bulky_fields: ClassVar[tuple[str, ...]] = ()

    _loaded: dict[str, Any]
    _open_saves: tuple[OpenSave, ...] = ()

    if TYPE_CHECKING:
        declared: Any
        retired: Any

    class Meta:
        abstract = True

    def save(self, *, update_fields: Iterable[str] | None = None, **_: Any) -> None:
        """Validates and stores the edits made to this instance, on top of the row as it is now."""
        self._save_by(self._insert, self._update, update_fields)

    @alters_data
    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with db.transaction(changing=self):
            self._as_queryset().prepare_deletion()
            return super().delete(using=db.alias())

    @property
    def is_still_declared(self) -> bool:
        """Whether live code declares it. Until that ends, it can't be deleted."""
        return bool(self.declared and not self.retired)

    def is_owned_by_code(self, name: str) -> bool:
        """Whether only a declaration may change this field."""
        return bool(self.declared) and name not in self.free_fields

    def refuse_if_owned_by_code(self, names: Iterable[str]) -> None:
        for name in names:
            field = self._meta.get_field(name).name
            if self.is_owned_by_code(field):
                raise invalid(field, f"{self} is declared in code. Change its {field} there.")

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        """Lets a ModelForm show what save() would refuse, apart from a trigger that would never fire."""
        super().clean_fields({"data", *(exclude or ())})  # Django's check of JSON knows no typed values.
        try:
            draft = copy(self)
            draft.validate()
            if not self._state.adding:
                draft.check_edits()
        except ObjectDoesNotExist:
            pass  # The form doesn't have the job yet.
        except ValidationError as error:
            if error.error_dict.keys().isdisjoint(exclude or ()):
                raise

    def validate(self) -> None:
        """Checks the fields, and brings them into their standard form."""
        raise NotImplementedError

    def check_edits(self) -> None:
        """Refuses valid edits of a stored row that mustn't be made to it."""
        self.refuse_if_owned_by_code(self.edits())

    def refresh_around_edits(self, *overwritten: str) -> None:
        """Reloads the row after an operation on it, and keeps the edits that aren't saved yet."""
        edits = {name: value for name, value in self.edits().items() if name not in overwritten}
        loaded = {name: self._loaded[name] for name in edits if name in self._loaded}
        self.refresh_from_db()
        self.__dict__.update(edits)
        self._remember(loaded)

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        row = super().from_db(*args, **kwargs)
        row.mark_stored()
        return row

    def refresh_from_db(
        self, using: str | None = None, fields: Iterable[str] | None = None, from_queryset: Any = None
    ) -> None:
        fields = None if fields is None else list(fields)
        self._forget_rolled_back_saves()
        super().refresh_from_db(db.alias(), fields, from_queryset)
        self.mark_stored(None if fields is None else [self._attname(name) for name in fields])

    def mark_stored(self, names: Iterable[str] | None = None) -> None:
        """Takes the present values as those that later edits are measured from."""
        present = self.__dict__
        names = _attnames(type(self)) if names is None else names
        self._remember({name: present[name] for name in names if name in present})

    def _remember(self, values: dict[str, Any]) -> None:
        loaded = getattr(self, "_loaded", {}) | values
        for name, value in values.items():
            if isinstance(value, _MUTABLE):
                loaded[name] = deepcopy(value)
        self._loaded = loaded

    def as_loaded(self, name: str) -> Any:
        """A field's value without the changes that aren't stored yet."""
        return self._loaded[name]

    def stored_data(self) -> Any:
        """The data as it was loaded. None for a new row."""
        return None if self._state.adding else self._loaded.get("data")

    def changes(self) -> dict[str, Any]:
        """The fields that differ from what was loaded, by attribute name."""
        present, loaded, changes = self.__dict__, self._loaded, {}
        for name in _attnames(type(self)):
            if name in present:
                value, old = present[name], loaded.get(name, ABSENT)
                if value is not old and not same_value(old, value):
                    changes[name] = value
        return changes

    def edits(self) -> dict[str, Any]:
        """The changes that are a person's to make. The rest belong to the scheduler."""
        return {k: v for k, v in self.changes().items() if self._meta.get_field(k).editable}

    def _as_queryset(self) -> EditableQuerySet[Any]:
        raise NotImplementedError

    def _save_by(
        self, insert: Callable[[], None], update: _Update, update_fields: Iterable[str] | None = None
    ) -> None:
        if self._state.adding:
            db.transact(insert, changing=self)
            return
        self._forget_rolled_back_saves()
        edits = self.edits()
        names = edits if update_fields is None else [self._attname(name) for name in update_fields]
        postponed = {name: value for name, value in edits.items() if name not in names}
        loaded = dict(self._loaded)
        wanted = {name: value for name, value in edits.items() if name in names}

        def save() -> None:
            open_save = OpenSave(wanted, loaded)
            update(wanted, loaded)
            self._open_saves += (open_save,)

        db.transact(save, changing=self)
        self.__dict__.update(postponed)

    def _forget_rolled_back_saves(self) -> None:
        for save in reversed(self._open_saves):
            if save.has_rolled_back:
                self._loaded = save.undone(self._loaded)
        self._open_saves = tuple(
            save for save in self._open_saves if not (save.has_rolled_back or save.has_committed)
        )

    def _insert(self) -> None:
        raise NotImplementedError

    def _update(self, edits: dict[str, Any], loaded: dict[str, Any]) -> None:
        raise NotImplementedError

    def _rebase(self, stored: Self, edits: dict[str, Any], loaded: dict[str, Any]) -> None:
        """Makes this instance the stored row plus `edits`. Edits to the data count key by key."""
        for field in self._meta.concrete_fields:
            setattr(self, field.attname, deepcopy(getattr(stored, field.attname)))
        self.mark_stored()
        for name, value in edits.items():
            if name == "data" and name in loaded and isinstance(value, dict):
                value = with_changes(as_map(self.__dict__[name]), changed_keys(as_map(loaded[name]), value))
            setattr(self, name, value)

    def _save_changes(self) -> None:
        """Writes the changes of a row that is new, or was read under its lock."""
        if self._state.adding:
            super().save(using=db.alias(), force_insert=True)
        elif changes := self.changes():
            self.version += 1
            super().save(using=db.alias(), update_fields=[*changes, "version"])
        self.mark_stored()

    def _attname(self, name: str) -> str:
        return getattr(self._meta.get_field(name), "attname", name)
