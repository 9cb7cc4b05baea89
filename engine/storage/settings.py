"""The settings of remote storage, shared by the connectors that can use it."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from engine.errors import LoadError
from engine.value import Value

DEFAULT_REGION = "us-east-1"


class S3Settings(Value, frozen=True):
    """A mixin for settings whose `url` may be `s3://bucket/prefix`."""

    url: str
    endpoint: str | None = Field(
        None,
        title="Endpoint",
        description="The address of a store other than Amazon's, such as https://s3.example.com.",
        pattern=r"^https?://[^/@\s]+(/\S*)?$",
        json_schema_extra={"scheme": "s3"},
    )
    region: str | None = Field(
        None, title="Region", description=f"Unset means {DEFAULT_REGION}.", json_schema_extra={"scheme": "s3"}
    )
    access_key: str | None = Field(None, title="Access key ID", json_schema_extra={"scheme": "s3"})
    secret_key: SecretStr | None = Field(None, title="Secret access key", json_schema_extra={"scheme": "s3"})
    session_token: SecretStr | None = Field(
        None, title="Session token", description="Only for temporary keys.", json_schema_extra={"scheme": "s3"}
    )
    machine_credentials: bool = Field(
        False,
        title="Use this machine's own credentials",
        description="Its AWS_ variables or its cloud role, in place of keys.",
        json_schema_extra={"scheme": "s3"},
    )

    @model_validator(mode="after")
    def _names_a_bucket_and_one_identity(self) -> Self:
        if self.is_s3:
            bucket = self.url.removeprefix("s3://").partition("/")[0]
            if not bucket or "@" in bucket or ":" in bucket:
                raise ValueError("url must have the form s3://bucket/folder; keys and the endpoint have own settings")
            if self.machine_credentials and self.access_key:
                raise ValueError("give either access_key or machine_credentials, not both")
        return self

    @property
    def is_s3(self) -> bool:
        return self.url.startswith("s3://")

    def credentials(self) -> tuple[str, str, str | None] | None:
        """None means the machine's own. Clients fall back to those when given no keys, so missing keys stop here."""
        if self.machine_credentials:
            return None
        if not (self.access_key and self.secret_key):
            raise LoadError(f"{self.url} needs access_key and secret_key, or else machine_credentials.")
        token = self.session_token.get_secret_value() if self.session_token else None
        return self.access_key, self.secret_key.get_secret_value(), token

    def storage_options(self) -> dict[str, str]:
        """For deltalake. Empty for a local path."""
        if not self.is_s3:
            return {}
        options = {"aws_region": self.region or DEFAULT_REGION, "conditional_put": "etag"}
        if self.endpoint:
            options["aws_endpoint_url"] = self.endpoint
            options["aws_allow_http"] = str(self.endpoint.startswith("http://")).lower()
        if keys := self.credentials():
            options |= {"aws_access_key_id": keys[0], "aws_secret_access_key": keys[1]}
            if keys[2]:
                options["aws_session_token"] = keys[2]
        return options


class SftpSettings(Value, frozen=True):
    """A mixin for settings whose `url` may be `sftp://user@host:port/folder`."""

    url: str
    password: SecretStr | None = Field(
        None,
        title="Password",
        description="The user's password, or the passphrase of the private key.",
        json_schema_extra={"scheme": "sftp"},
    )
    private_key: SecretStr | None = Field(
        None,
        title="Private key",
        description="The whole text of an OpenSSH or PEM key file.",
        json_schema_extra={"scheme": "sftp", "multiline": True},
    )
    host_key: str | None = Field(
        None,
        title="Host key",
        description="The server's public key or its SHA256 fingerprint. Test shows it.",
        json_schema_extra={"scheme": "sftp"},
    )
