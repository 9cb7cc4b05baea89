from pydantic import SecretStr

from engine.connectors.connector import Connector, Settings


class LakeSettings(Settings, frozen=True):
    password: SecretStr | None = None


LAKE = Connector(
    kind="lake",
    title="Delta lake",
    settings=LakeSettings,
    source="engine.connectors.lake.source:LakeSource",
    target="engine.connectors.lake.target:LakeTarget",
    url_can_be_path=True,
)
