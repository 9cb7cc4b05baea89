import socketserver
import subprocess
import threading

import paramiko
import pytest

from engine.errors import LoadError
from engine.storage.volume import Unpinned
from tests.folders.test_contract import connect


def new_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path.read_text(), path.with_suffix(".pub").read_text()


def failure_of(settings):
    with connect(settings) as folder, pytest.raises(LoadError) as failure:
        folder.check()
    return failure.value


def test_the_first_test_shows_the_host_key_to_pin(sftp):
    error = failure_of(sftp.settings | {"host_key": None})
    assert isinstance(error, Unpinned)
    assert (error.setting, error.value) == ("host_key", sftp.host_key)
    fingerprint = next(word for word in str(error).split() if word.startswith("SHA256:")).rstrip(".")
    with connect(sftp.settings | {"host_key": fingerprint}) as folder:
        assert folder.check() == "Found 0 files and 0 folders."


def test_a_changed_host_key_is_refused(sftp, tmp_path):
    error = failure_of(sftp.settings | {"host_key": new_key(tmp_path / "key")[1]})
    assert ("has changed" in str(error), error.transient, isinstance(error, Unpinned)) == (True, False, False)


def test_a_refused_key_is_permanent(sftp, tmp_path):
    error = failure_of(sftp.settings | {"private_key": new_key(tmp_path / "key")[0]})
    assert ("refused" in str(error), error.transient) == (True, False)


def test_a_key_can_have_a_passphrase(sftp, tmp_path):
    key = tmp_path / "key"
    key.touch(0o600)
    key.write_text(sftp.private_key)
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "2", "-N", "open sesame", "-f", key], check=True)
    settings = sftp.settings | {"private_key": key.read_text()}
    assert "passphrase" in str(failure_of(settings))
    with connect(settings | {"password": "open sesame"}) as folder:
        assert folder.files("*") == []


class Gate(paramiko.ServerInterface):
    def check_auth_password(self, user, password):
        return paramiko.AUTH_SUCCESSFUL if (user, password) == ("loader", "right") else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, number):
        return paramiko.OPEN_SUCCEEDED


class EmptyFolder(paramiko.SFTPServerInterface):
    def stat(self, path):
        found = paramiko.SFTPAttributes()
        found.st_mode = 0o040755
        return found

    def list_folder(self, path):
        return []


def test_a_password_signs_in():
    """OpenSSH takes the passwords of real accounts alone, so this server is paramiko's."""
    key = paramiko.ECDSAKey.generate()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with paramiko.Transport(self.request) as transport:
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, EmptyFolder)
                transport.start_server(server=Gate())
                transport.join()

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        settings = {"url": f"sftp://loader@127.0.0.1:{server.server_address[1]}/in", "host_key": key.fingerprint}
        error = failure_of(settings | {"password": "wrong"})
        with connect(settings | {"password": "right"}) as folder:
            found = folder.check()
        server.shutdown()
    assert ("refused loader" in str(error), error.transient, found) == (True, False, "Found 0 files and 0 folders.")
