"""Connection points and their documents."""

import json
import re

from pydantic import SecretStr

from engine.connectors import CONNECTORS
from engine.document import Document as EngineDocument
from engine.plan import Endpoint
from tasks import references, secrets, signals
from tasks.audit import Actor
from tasks.definitions import DocumentDefinition, PointDefinition, spelled
from tasks.errors import Refused, about, parse
from tasks.models import ConnectionPoint, Document
from tasks.places import check_place
from tasks.save.change import (
    ADMIN,
    DESIGNER,
    Change,
    check_free,
    check_unused,
    fresh,
    new_key,
    require,
    seen,
    together,
)
from tasks.save.checks import check_document


def endpoint_of(definition: PointDefinition, existing: ConnectionPoint | None = None) -> Endpoint:
    """The settings, checked, with their secrets apart. An omitted secret stays, and an empty one is removed."""
    if definition.kind is None:
        raise Refused("It does not exist here, so it needs a kind and a url.", "kind")
    kept = existing.readable_secrets if existing and existing.kind == definition.kind else {}
    given = {key: value for key, value in (kept | definition.settings).items() if value not in (None, "")}
    settings = parse(CONNECTORS[definition.kind].settings, given)
    if re.match(r"\w+://[^/@]*:[^@]*@", settings.url) and not re.match(r"\w+://[^/@]*:\d*/", settings.url):
        raise Refused("url is shown and exported, so it must not hold a password. Give that in password.", "url")
    check_place(definition.kind, settings.url)
    hidden = {key: value.get_secret_value() for key, value in settings if isinstance(value, SecretStr)}
    shown = {key: value for key, value in spelled(settings).items() if key not in hidden}
    return Endpoint(name=definition.name, kind=definition.kind, settings=shown, secrets=hidden)


def save_point(
    definition: PointDefinition, user: Actor, existing: ConnectionPoint | None = None, *, version: int | None = None
) -> ConnectionPoint:
    """Its documents are saved apart. Anyone may restate a point as it is, but only with no secret in it."""
    with together() as change:
        row = fresh(existing) if existing else ConnectionPoint()
        if existing is None:
            require(user, ADMIN, "create a connection point")
        endpoint = endpoint_of(definition, existing and row)
        spec = {key: value for key, value in spelled(definition).items() if key in PointDefinition.model_fields}
        spec = {key: value for key, value in spec.items() if key != "documents"} | endpoint.settings
        # Whether a given secret is the stored one is itself a secret.
        has_secret = definition.settings.keys() - endpoint.settings.keys() or definition.settings["url"] != spec["url"]
        if spec != row.spec or has_secret:
            require(user, ADMIN, "change a connection point")
        check_free(ConnectionPoint.objects.all(), row, definition.name)
        if existing and definition.name != row.name:
            _follow_rename(change, user, row, definition.name)
        row.kind, row.max_parallel = endpoint.kind, definition.max_parallel
        change.write(user, row, spec, seen(existing, version), _seal(row, endpoint.secrets))
        if existing and row.version != existing.version:
            for document in row.documents.all():
                with about(f"Document {document.name}"):
                    check_document(row, document.definition)
            change.points.add(row.pk)
    return row


def delete_point(point: ConnectionPoint, user: Actor) -> None:
    require(user, ADMIN, "delete a connection point")
    with together() as change:
        check_unused(row := fresh(point))
        change.delete(user, row)


def save_document(
    point: ConnectionPoint,
    definition: EngineDocument,
    user: Actor,
    existing: Document | None = None,
    *,
    version: int | None = None,
) -> Document:
    require(user, DESIGNER, "change a document")
    spec = spelled(parse(DocumentDefinition, spelled(definition)))
    with together() as change:
        with about(f"Document {definition.name}"):
            check_document(point, definition)
        row = fresh(existing) if existing else Document(point=point, key=new_key(point.documents.all(), spec["name"]))
        check_free(point.documents.all(), row, spec["name"])
        old_name, old_version = row.name, row.version
        if existing and spec["name"] != old_name:
            _follow_rename(change, user, row, spec["name"])
        change.write(user, row, spec, seen(existing, version))
        if existing and row.name != old_name:
            signals.document_renamed.send(Document, document=row, old_name=old_name)
        if not existing or row.version != old_version:
            change.points.add(point.pk)
    return row


def change_document(document: Document, user: Actor, **changes: object) -> Document:
    """Set some keys and leave the others as they now are."""
    with together():
        row = fresh(document)
        return save_document(row.point, parse(DocumentDefinition, row.spec | changes), user, row)


def delete_document(document: Document, user: Actor) -> None:
    require(user, DESIGNER, "delete a document")
    with together() as change:
        check_unused(row := fresh(document))
        change.points.add(row.point_id)
        change.delete(user, row)


def _follow_rename(change: Change, user: Actor, row: ConnectionPoint | Document, new_name: str) -> None:
    for referrer, spec in references.respelled(row, new_name):
        change.write(user, referrer, spec)


def _seal(row: ConnectionPoint, new: dict[str, str]) -> str:
    """Store the secrets, and say which of them changed."""
    old = row.readable_secrets
    if old != new:
        row.sealed_secrets = secrets.encrypt(json.dumps(new)) if new else ""
    return "\n".join(
        f"{'+' if key in new else '-'} {key}: (secret)" for key in old | new if old.get(key) != new.get(key)
    )
