"""A bucket of S3, or of a store that speaks its protocol."""

import io
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import botocore.parsers
import botocore.session
from botocore import exceptions
from botocore.config import Config

from engine.errors import LoadError
from engine.storage.settings import DEFAULT_REGION, S3Settings
from engine.storage.volume import TIMEOUT_SECONDS, Entry

_PASSING_CODES = ("SlowDown", "Throttling", "RequestTimeout", "ConditionalRequestConflict", "OperationAborted")
_PASSING_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)


class S3Volume:
    readers = 8

    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        self._bucket, _, folder = settings.url.removeprefix("s3://").partition("/")
        self._prefix = f"{folder.strip('/')}/".lstrip("/")

    def confine(self, path: str) -> None:
        """A bucket has no links."""

    def entries(self, folder: str, *, deep: bool) -> Iterator[Entry]:
        prefix = f"{self._prefix}{folder}/" if folder else self._prefix
        request = {"Bucket": self._bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
        while True:
            with self._explained(folder):
                page = self._client.list_objects_v2(**request)
            for each in page.get("Contents", ()):
                name = each["Key"].removeprefix(prefix)
                # Consoles make an empty object to stand for a folder, and no path can spell the other keys.
                if {"", ".", ".."}.isdisjoint(name.split("/")):
                    yield _entry(name, each["Size"], each)
            for each in page.get("CommonPrefixes", ()):
                yield Entry(each["Prefix"].removeprefix(prefix).removesuffix("/"), True)
            if page.get("IsTruncated") is False:
                return
            if "NextContinuationToken" not in page:
                raise LoadError(f"The listing of {self._settings.url} broke off.", transient=True)
            request["ContinuationToken"] = page["NextContinuationToken"]

    def entry(self, path: str) -> Entry:
        with self._explained(path):
            if not path:
                # Unlike a HEAD request, a listing tells why it is refused, and needs no right to the whole bucket.
                self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
                return Entry("", True)
            found = self._client.head_object(**self._object(path))
        return _entry(path, found["ContentLength"], found)

    def open(self, path: str) -> IO[bytes]:
        with self._explained(path):
            return io.BufferedReader(_Download(self, path, self._client.get_object(**self._object(path))["Body"]))

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None:
        body = content if content.seekable() else content.read()
        with self._explained(path):
            self._client.put_object(**self._object(path), Body=body, **({} if replace else {"IfNoneMatch": "*"}))

    def delete(self, path: str) -> None:
        with self._explained(path):
            self._client.delete_object(**self._object(path))

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + path}

    @cached_property
    def _client(self) -> Any:
        settings = self._settings
        access_key, secret_key, token = settings.credentials() or (None, None, None)
        config = Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": 3},
            defaults_mode="standard",
            ignore_configured_endpoint_urls=True,
            # Many stores other than Amazon's refuse the checksums that are otherwise added to uploads.
            request_checksum_calculation="when_required",
        )
        return botocore.session.Session().create_client(
            "s3",
            region_name=settings.region or DEFAULT_REGION,
            endpoint_url=settings.endpoint,
            aws_access_key_id=access_key,
            aws_secret_access_key=secret_key,
            aws_session_token=token,
            config=config,
        )

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        place = f"s3://{self._bucket}/{self._prefix}{path}"
        try:
            yield
        except exceptions.ClientError as error:
            raise _refusal(error.response, place) from None
        except (exceptions.BotoCoreError, botocore.parsers.ResponseParserError, ValueError) as error:
            passes = isinstance(error, (*_PASSING_ERRORS, botocore.parsers.ResponseParserError))
            raise LoadError(
                f"{place}: {error}", transient=passes and not isinstance(error, exceptions.SSLError)
            ) from None


class _Download(io.RawIOBase):
    def __init__(self, volume: S3Volume, path: str, body: Any) -> None:
        self._volume, self._path, self._body = volume, path, body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        room = memoryview(buffer)
        with self._volume._explained(self._path):
            piece = self._body.read(len(room))
        room[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._body.close()
        super().close()


def _refusal(response: dict[str, Any], place: str) -> Exception:
    status, error = response["ResponseMetadata"]["HTTPStatusCode"], response.get("Error", {})
    code, message = error.get("Code", status), (error.get("Message") or "").rstrip(".")
    if code == "NoSuchBucket":
        return LoadError(f"{place}: the bucket does not exist. Create it, or correct the url.")
    if status == 404:
        return FileNotFoundError(place)
    if status == 412:
        return FileExistsError(place)
    if status in (401, 403):
        return LoadError(f"{place}: access was refused ({code}: {message}). Check the keys and what they may do.")
    passes = status == 429 or (status >= 500 and status != 501) or code in _PASSING_CODES
    return LoadError(f"{place}: {message} ({code}).", transient=passes)


def _entry(name: str, size: int, found: dict[str, Any]) -> Entry:
    # In whole seconds, since some stores list more digits than they give for one object.
    modified = int(found["LastModified"].timestamp()) * 10**9
    return Entry(name, False, size, modified, stamp=found.get("ETag", "").strip('"'))


class S3Store:
    def __init__(self, settings: S3Settings) -> None:
        self._volume = S3Volume(settings)

    def read(self, name: str) -> bytes:
        with self._volume.open(name) as file:
            return b"".join(iter(lambda: file.read(1 << 20), b""))

    def create(self, name: str, content: Buffer) -> None:
        self._volume.put(name, io.BytesIO(content), replace=False)

    def names(self, folder: str) -> list[str]:
        return [entry.name for entry in self._volume.entries(folder.strip("/"), deep=False)]

    def delete(self, name: str) -> None:
        self._volume.delete(name)
