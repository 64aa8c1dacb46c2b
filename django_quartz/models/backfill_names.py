"""A backfill's name says whose fires it runs. So the index on triggers' keys finds those of a job."""

import re
from uuid import uuid4

from django.db.models import Q

from django_quartz.models.kind import Kind

_NAME = re.compile(r"backfill-of-([0-9]{1,18})-[0-9a-f]+")


def backfill_name(source_id: int) -> str:
    return f"{Kind.BACKFILL}-of-{source_id}-{uuid4().hex[:8]}"


def backfilled_trigger(name: str) -> int | None:
    """The id of the trigger whose fires the backfill of this name runs."""
    match = _NAME.fullmatch(name)
    return int(match[1]) if match else None


def named_for(kind: Kind) -> Q:
    """The triggers of a kind whose names begin with it. Unlike LIKE, a range always uses the index."""
    return Q(kind=kind, name__gt=kind.value, name__lt=f"{kind.value}z")
