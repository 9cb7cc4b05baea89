import json
from typing import Any

from django.db import models


class OrderedJSONField(models.JSONField):
    """Kept as text, since PostgreSQL's jsonb reorders keys. No query can look inside it."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value)
