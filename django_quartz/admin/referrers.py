"""What a project's own models have to say about deleting the scheduler's rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.admin.utils import get_deleted_objects
from django.db import models
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import capfirst

from django_quartz.admin.confirming import MAX_NAMED
from django_quartz.db.deleting import relations_to


@dataclass
class Referrers:
    #: By the plural name of their model, how many rows are deleted along.
    counts: Counter[str] = field(default_factory=Counter)
    #: The names of those models that the person may not delete.
    lacking: set[str] = field(default_factory=set)
    #: Rows that keep ours from being deleted, as text or as Django's links.
    protecting: list[str] = field(default_factory=list)

    def look_at(self, rows: QuerySet[Any], request: HttpRequest, site: AdminSite) -> None:
        """Django's collector can't be given our rows, since it would load every trigger of a job."""
        for relation in relations_to(rows.model):
            model = relation.related_model
            if model._meta.app_label == rows.model._meta.app_label:
                continue
            theirs = model._base_manager.using(rows.db).filter(**{f"{relation.field.name}__in": rows})
            if relation.on_delete in (models.PROTECT, models.RESTRICT):
                self.protecting += [f"{capfirst(model._meta.verbose_name)}: {r}" for r in theirs[:MAX_NAMED]]
            elif relation.on_delete is models.CASCADE and not model._meta.auto_created:
                _names, counts, lacking, protecting = get_deleted_objects(theirs, request, site)
                self.counts.update({str(name): count for name, count in counts.items()})
                self.lacking |= set(map(str, lacking))
                self.protecting += protecting
