"""Deleting by id. Django would load every row first, which only those need that others refer to."""

from typing import Any

from django.db import models

from django_quartz.db import routing
from django_quartz.db.rows import marks


def delete_by_id(model: type[models.Model], ids: list[int]) -> int:
    """Follows each foreign key's `on_delete`, and passes over what one protects. Returns how many went."""
    if not ids:
        return 0
    referred, protected = set[int](), set[int]()
    for relation in relations_to(model):
        column = f"{relation.field.name}__pk"
        rows = relation.related_model._base_manager.using(routing.alias()).filter(**{f"{column}__in": ids})
        found = protected if relation.on_delete is models.PROTECT else referred
        found.update(rows.order_by().values_list(column, flat=True).distinct())
    referred -= protected
    plain = [pk for pk in ids if pk not in referred and pk not in protected]
    if plain:
        with routing.connection().cursor() as cursor:
            cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE id IN ({marks(plain)})", plain)
    if referred:
        model._base_manager.filter(pk__in=referred).only("pk").delete()
    return len(plain) + len(referred)


def relations_to(model: type[models.Model]) -> list[Any]:
    """Hidden ones are those with related_name="+", and those of a many-to-many field's table."""
    fields = model._meta.get_fields(include_hidden=True)
    relations = [field for field in fields if isinstance(field, models.ManyToOneRel)]
    return [relation for relation in relations if relation.on_delete is not models.DO_NOTHING]
