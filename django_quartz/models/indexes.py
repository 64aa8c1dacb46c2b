from typing import Any

from django.db import models


class SparseIndex(models.Index):
    """On PostgreSQL it has only the rows that match `only`, since each update there writes to every index.

    A query must imply that condition to use it. Django's own `condition` would make MySQL's checks warn.
    """

    def __init__(self, *, fields: list[str], name: str, only: models.Q) -> None:
        super().__init__(fields=fields, name=name)
        self.only = only

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **options: Any) -> Any:
        condition = self.only if schema_editor.connection.vendor == "postgresql" else None
        plain = models.Index(fields=self.fields, name=self.name, condition=condition)
        return plain.create_sql(model, schema_editor, using, **options)

    def deconstruct(self) -> Any:
        path, arguments, keywords = super().deconstruct()
        return path, arguments, {**keywords, "only": self.only}
