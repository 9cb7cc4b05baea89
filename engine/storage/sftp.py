"""A folder on an SFTP server."""

import io
import logging
import posixpath
import shutil
import socket
import stat
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import paramiko

from engine.errors import LoadError
from engine.storage.settings import SftpSettings
from engine.storage.volume import TIMEOUT_SECONDS, Entry, Unpinned, leaves_root

_REQUEST_BYTES = 32_768
_KEY_KINDS = (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey)

# Otherwise paramiko prints a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class SftpVolume:
    """A url's path is absolute, unless it is empty or begins with `/~`, for the user's own folder."""

    readers = 1

    def __init__(self, settings: SftpSettings) -> None:
        self._settings, self._url = settings, urlsplit(settings.url)
        self._server = f"{self._url.hostname}:{self._url.port or 22}"
        self._transport: Any = None
        self._sftp: Any = None
        self._root = ""

    def confine(self, path: str) -> None:
        with self._session(path) as sftp:
            existing = path
            while existing:
                with suppress(FileNotFoundError):
                    if not f"{sftp.normalize(self._root + existing)}/".startswith(self._root):
                        raise leaves_root(path)
                    return
                existing = posixpath.dirname(existing)

    def entries(self, folder: str, *, deep: bool) -> Iterator[Entry]:
        with self._session(folder) as sftp:
            for each in sftp.listdir_attr(self._root + folder):
                is_link = stat.S_ISLNK(each.st_mode or 0)
                with suppress(FileNotFoundError):
                    found = sftp.stat(posixpath.join(self._root, folder, each.filename)) if is_link else each
                    yield _entry(each.filename, found, is_link=is_link)

    def entry(self, path: str) -> Entry:
        self.confine(path)
        with self._session(path) as sftp:
            return _entry(path, sftp.stat(self._root + path), is_link=False)

    def open(self, path: str) -> IO[bytes]:
        size = self.entry(path).size
        with self._session(path) as sftp:
            return io.BufferedReader(_Download(self, path, sftp.open(self._root + path, "rb"), size))

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None:
        self.confine(path)
        with self._session(path) as sftp:
            if not replace and _exists(sftp, self._root + path):
                raise FileExistsError(path)
            folder = self._root
            for name in path.split("/")[:-1]:
                folder += f"{name}/"
                if not _exists(sftp, folder):
                    sftp.mkdir(folder)
            draft = f"{folder}.{uuid4().hex}"
            try:
                with sftp.open(draft, "wb") as file:
                    shutil.copyfileobj(content, file)
                # The protocol's own rename refuses to replace.
                replaces = replace and _exists(sftp, self._root + path)
                (sftp.posix_rename if replaces else sftp.rename)(draft, self._root + path)
            except BaseException:
                with suppress(Exception):
                    sftp.remove(draft)
                raise

    def close(self) -> None:
        if self._transport:
            self._transport.close()
        self._transport = self._sftp = None

    @contextmanager
    def _session(self, path: str) -> Iterator[Any]:
        try:
            if not (self._sftp and self._transport.is_active()):
                self._connect()
            yield self._sftp
        except FileNotFoundError, FileExistsError:
            raise
        except UnicodeDecodeError:
            raise LoadError(f"A name in {self._root}{path} is not UTF-8. Rename that file.") from None
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            is_answer = isinstance(error, OSError) and not isinstance(error, TimeoutError)
            if is_answer and self._sftp and self._transport.is_active() and not self._sftp.sock.closed:
                raise LoadError(f"{self._root}{path}: {getattr(error, 'strerror', None) or error}.") from None
            self.close()
            cause = str(error).rstrip(": ") or "the server closed it"
            raise LoadError(f"The connection to {self._server} failed: {cause}.", transient=True) from None

    def _connect(self) -> None:
        self.close()
        link = socket.create_connection((self._url.hostname, self._url.port or 22), TIMEOUT_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport = paramiko.Transport(link)
        try:
            self._check_host()
            self._sign_in()
            self._transport.set_keepalive(TIMEOUT_SECONDS)
            sftp = paramiko.SFTPClient.from_transport(self._transport)
            sftp.sock.settimeout(TIMEOUT_SECONDS)
            root = unquote(self._url.path)
            root = f".{root.removeprefix('/~')}" if not root or f"{root}/".startswith("/~/") else root
            with suppress(FileNotFoundError):
                root = sftp.normalize(root)
        except BaseException:
            self.close()
            raise
        self._root, self._sftp = f"{root.rstrip('/')}/", sftp

    def _check_host(self) -> None:
        """Before any credential is sent."""
        pinned = (self._settings.host_key or "").split()
        options = self._transport.get_security_options()
        # A server has several keys, and shows the first kind that is asked for.
        kinds = [kind for kind in options.key_types if kind in pinned or ("ssh-rsa" in pinned and "rsa" in kind)]
        options.key_types = [*kinds, *(kind for kind in options.key_types if kind not in kinds)]
        self._transport.start_client(timeout=TIMEOUT_SECONDS)
        key = self._transport.get_remote_server_key()
        if not pinned:
            raise Unpinned(
                f"{self._server} has the host key {key.fingerprint}. If its administrator confirms that, save it as "
                "host_key.",
                "host_key",
                f"{key.get_name()} {key.get_base64()}",
            )
        if key.fingerprint not in pinned and key.get_base64() not in pinned:
            raise LoadError(
                f"The host key of {self._server} has changed: it is now {key.fingerprint}. Someone may be posing as "
                "the server. Change host_key only if its administrator confirms the new key."
            )

    def _sign_in(self) -> None:
        user, settings = unquote(self._url.username or ""), self._settings
        password = settings.password.get_secret_value() if settings.password else unquote(self._url.password or "")
        try:
            if settings.private_key:
                self._transport.auth_publickey(user, _private_key(settings.private_key.get_secret_value(), password))
            elif not password:
                raise LoadError(f"{user}@{self._server} needs a password or a private_key.")
            if password and not self._transport.is_authenticated():
                self._transport.auth_password(user, password)
        except paramiko.AuthenticationException as error:
            # paramiko says the same of a connection that drops or stalls during the sign-in.
            if "transport shut down" in str(error) or "timeout" in str(error):
                raise paramiko.SSHException(str(error)) from None
        if not self._transport.is_authenticated():
            raise LoadError(f"{self._server} refused {user}. Check the user and the password or private_key.")


class _Download(io.RawIOBase):
    def __init__(self, volume: SftpVolume, path: str, file: Any, size: int) -> None:
        self._volume, self._path, self._file, self._size = volume, path, file, size
        self._at = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        room = memoryview(buffer)
        if not (wanted := min(len(room), self._size - self._at)):
            return 0
        with self._volume._session(self._path):
            # readv asks for many pieces before it waits for the first.
            several = wanted > _REQUEST_BYTES
            piece = next(self._file.readv([(self._at, wanted)])) if several else self._file.read(wanted)
        if not piece:
            raise LoadError(f"{self._path} broke off before its end.", transient=True)
        room[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)

    def close(self) -> None:
        with suppress(OSError, EOFError, paramiko.SSHException):
            self._file.close()
        super().close()


def _private_key(text: str, passphrase: str) -> Any:
    for kind in _KEY_KINDS:
        for secret in (None, passphrase or None):
            with suppress(paramiko.SSHException, ValueError, TypeError, IndexError):
                return kind.from_private_key(io.StringIO(text.strip()), secret)
    raise LoadError("private_key cannot be read. Give the whole key file, and its passphrase as password.")


def _exists(sftp: Any, path: str) -> bool:
    try:
        sftp.lstat(path)
    except FileNotFoundError:
        return False
    return True


def _entry(name: str, found: Any, *, is_link: bool) -> Entry:
    mode = found.st_mode or 0
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise FileNotFoundError(name)
    return Entry(name, stat.S_ISDIR(mode), found.st_size or 0, (found.st_mtime or 0) * 10**9, is_link)
