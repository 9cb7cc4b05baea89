"""The shapes of the API's answers."""

from datetime import datetime
from typing import Any

from ninja import Field, Schema
from pydantic import BaseModel


class Problem(BaseModel):
    detail: str


class TaskLine(Schema):
    name: str
    kind: str
    folder: str
    description: str
    last_run_id: int | None = Field(None, validation_alias="state.last_run_id")
    last_status: str | None = Field(None, validation_alias="state.last_status")
    last_success: datetime | None = Field(None, validation_alias="state.last_success")


class RunLine(Schema):
    id: int
    task: str = Field(validation_alias="task.name")
    run: int = Field(validation_alias="number")
    action: str
    status: str
    rows: int
    warnings: int
    started: datetime
    ended: datetime | None
    started_by: str


class JobDetails(BaseModel, extra="allow"):
    name: str
    group: str | None
    status: str
    read: int
    written: int
    deleted: int
    rejected: int
    started: str | None
    ended: str | None
    error: str | None
    question: dict[str, Any] | None


class RunDetails(BaseModel, extra="allow"):
    """What `run --json` prints."""

    id: int
    task: str
    run: int | None = Field(description="A preview has no number.")
    status: str
    documents: dict[str, int]
    rows: int
    data_objects: int
    ended: str | None
    error: str | None
    jobs: list[JobDetails]


class Change(BaseModel):
    action: str
    kind: str
    name: str
    difference: str
