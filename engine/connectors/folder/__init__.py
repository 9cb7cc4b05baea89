from pydantic import SecretStr

from engine.connectors.connector import Connector, Settings


class FolderSettings(Settings, frozen=True):
    password: SecretStr | None = None


FOLDER = Connector(
    kind="folder",
    title="Folder",
    settings=FolderSettings,
    folder="engine.connectors.folder.source:FolderSource",
    url_can_be_path=True,
)
