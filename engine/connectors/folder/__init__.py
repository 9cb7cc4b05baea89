from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from engine.connectors.connector import Connector, Settings
from engine.storage.settings import S3Settings, SftpSettings


class FolderSettings(SftpSettings, S3Settings, Settings, frozen=True):
    @model_validator(mode="after")
    def _is_a_known_place(self) -> Self:
        if self.scheme not in ("file", "s3", "sftp"):
            raise ValueError("url must be a path, s3://bucket/folder or sftp://user@host/folder")
        if self.scheme == "sftp":
            parts = urlsplit(self.url)
            if not (parts.username and parts.hostname) or parts.port == 0:
                raise ValueError("url must have the form sftp://user@host/folder")
        return self

    @property
    def scheme(self) -> str:
        scheme, found, _ = self.url.partition("://")
        return scheme if found else "file"


FOLDER = Connector(
    kind="folder",
    title="Folder",
    settings=FolderSettings,
    folder="engine.connectors.folder.source:FolderSource",
    url_can_be_path=True,
)
