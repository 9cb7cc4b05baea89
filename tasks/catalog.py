from functools import cached_property

from engine.document import Document
from engine.plan import Endpoint
from tasks.definitions import EnvironmentDefinition
from tasks.errors import Refused
from tasks.models import ConnectionPoint, Environment
from tasks.models import Document as DocumentRow
from tasks.places import check_place


class Catalog:
    """Connection points and documents by name, each read once however many jobs use it."""

    def __init__(self, *, with_secrets: bool = True) -> None:
        self._with_secrets = with_secrets
        self._points = {point.name: point for point in ConnectionPoint.objects.all()}
        self._endpoints: dict[str, Endpoint] = {}
        self._rows: dict[str, dict[str, DocumentRow]] = {}
        self._documents: dict[tuple[str, str], Document] = {}

    @cached_property
    def limits(self) -> EnvironmentDefinition:
        return Environment.current().definition

    def point(self, name: str) -> ConnectionPoint:
        if name not in self._points:
            raise Refused(f"There is no connection point {name}.")
        return self._points[name]

    def endpoint(self, name: str) -> Endpoint:
        if name not in self._endpoints:
            point = self.point(name)
            # A link in the path may have changed since it was saved.
            check_place(point.kind, point.url)
            self._endpoints[name] = point.endpoint(with_secrets=self._with_secrets)
        return self._endpoints[name]

    def target(self, name: str) -> Endpoint:
        if not self.point(name).connector.target:
            raise Refused(f"Connection point {name} cannot be written to. Choose a lake or a database.", "target")
        return self.endpoint(name)

    def rows(self, point: str) -> dict[str, DocumentRow]:
        if point not in self._rows:
            self._rows[point] = {row.name: row for row in self.point(point).documents.all()}
        return self._rows[point]

    def document(self, point: str, name: str) -> Document:
        if (point, name) not in self._documents:
            if name not in self.rows(point):
                raise Refused(f"Connection point {point} has no document {name}.")
            self._documents[point, name] = Document.model_validate_json(self.rows(point)[name].spec_text)
        return self._documents[point, name]
