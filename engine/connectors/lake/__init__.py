from typing import Self

from pydantic import Field, model_validator

from engine.connectors.connector import Connector, Settings
from engine.storage.settings import S3Settings


class LakeSettings(S3Settings, Settings, frozen=True):
    retention_days: int = Field(
        7,
        ge=1,
        le=3650,
        title="Keep replaced files for (days)",
        description="Undo, and reading an earlier version of a table, reach back this far.",
    )

    @model_validator(mode="after")
    def _is_a_known_place(self) -> Self:
        if "://" in self.url and not self.url.startswith(("file://", "s3://")):
            raise ValueError("url must be a path or s3://bucket/folder")
        return self


LAKE = Connector(
    kind="lake",
    title="Delta lake",
    settings=LakeSettings,
    source="engine.connectors.lake.source:LakeSource",
    target="engine.connectors.lake.target:LakeTarget",
    url_can_be_path=True,
)
