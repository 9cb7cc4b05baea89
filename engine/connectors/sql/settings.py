import re
from typing import Any, ClassVar, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, model_validator

from engine.connectors.connector import Settings

_is_host = re.compile(r"(\[.+\]|[^:]*)(:\d{1,5})?").fullmatch


class ServerSettings(Settings, frozen=True):
    """A database server's address and password."""

    schemes: ClassVar[tuple[str, ...]]

    password: SecretStr | None = Field(None, title="Password")

    @model_validator(mode="before")
    @classmethod
    def _keep_the_password_out_of_the_address(cls, given: Any) -> Any:
        """Addresses are shown and exported, and secrets are not."""
        if not isinstance(given, dict) or not isinstance(url := given.get("url"), str):
            return given
        parts = urlsplit(url)
        if parts.password is None:
            return given
        login, _, host = parts.netloc.rpartition("@")
        url = url.replace(parts.netloc, f"{login.partition(':')[0]}@{host}", 1)
        return given | {"url": url, "password": unquote(parts.password) or given.get("password")}

    @model_validator(mode="after")
    def _is_an_address(self) -> Self:
        parts = urlsplit(self.url)
        hosts = parts.netloc.rpartition("@")[2].split(",")
        if parts.scheme not in self.schemes or "@" in parts.path or parts.fragment or not all(map(_is_host, hosts)):
            raise ValueError(f"url must have the form {self.schemes[0]}://user@host:port/database")
        if "password=" in unquote(parts.query):
            raise ValueError("give the password in password, not in url")
        return self

    @property
    def secret(self) -> str:
        return self.password.get_secret_value() if self.password else ""
