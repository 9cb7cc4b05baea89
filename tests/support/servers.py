"""Throwaway PostgreSQL, MariaDB, S3 and SFTP servers on loopback.

Each starts when a test first asks for it. `postgres`, `mysql`, `s3` and `sftp` give a test a place of its own there,
with `.settings` for a connection point.
"""

import getpass
import os
import signal
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from tests.support.programs import (
    AS_SERVER,
    Daemon,
    free_port,
    is_listening,
    program,
    run_as_server,
    server_folder,
)

PASSWORD = "server-pw-4c1d9e"


def fresh_name():
    return f"t{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class Database:
    port: int
    name: str
    daemon: Daemon | None = None
    host = "127.0.0.1"
    user = "loader"
    password = PASSWORD

    @property
    def url(self):
        return f"{self.scheme}://{self.user}@{self.host}:{self.port}/{self.name}"

    @property
    def url_with_password(self):
        return self.url.replace("@", f":{self.password}@")

    @property
    def settings(self):
        return {"url": self.url, "password": self.password}

    def execute(self, sql, parameters=None):
        """Run and commit one or more statements."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)

    def rows(self, sql, parameters=None):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())

    def answers(self):
        try:
            return self.rows("SELECT 1")
        except Exception:
            return False

    @contextmanager
    def another(self, options=""):
        """A new database on the same server, dropped afterwards."""
        database = replace(self, name=fresh_name())
        self.execute(f"CREATE DATABASE {database.name} {options}")
        try:
            yield database
        finally:
            self.drop(database.name)


class Postgres(Database):
    kind = "postgres"
    scheme = "postgresql"

    def connect(self, autocommit=True):
        import psycopg

        return psycopg.connect(self.url, password=self.password, autocommit=autocommit)

    def drop(self, name):
        slots = "FROM pg_replication_slots WHERE database = %s"
        self.execute(f"SELECT pg_terminate_backend(active_pid, 10000) {slots} AND active", [name])
        self.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots}", [name])
        self.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


class MySql(Database):
    kind = scheme = "mysql"

    def connect(self, autocommit=True):
        import pymysql

        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.name,
            autocommit=autocommit,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )

    def drop(self, name):
        import pymysql

        for (session,) in self.rows("SELECT id FROM information_schema.processlist WHERE db = %s", [name]):
            with suppress(pymysql.MySQLError):  # The session may have ended by itself.
                self.execute(f"KILL {session}")
        self.execute(f"DROP DATABASE IF EXISTS {name}")


def postgres_program(name):
    return program(name, folders=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


@contextmanager
def start_postgres(**settings):
    """A server of a test's own, for other settings or to be stopped and started through `.daemon`."""
    initdb, port = postgres_program("initdb"), free_port()
    settings = {
        "port": port,
        "listen_addresses": "127.0.0.1",
        "unix_socket_directories": "",
        "wal_level": "logical",
        "max_replication_slots": 40,
        "max_connections": 200,
        "fsync": "off",
        "full_page_writes": "off",
        "timezone": "UTC",
    } | settings
    with server_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync"]
        run_as_server(initdb, "-D", "data", "-U", Postgres.user, *options, folder=folder)
        command = [initdb.with_name("postgres"), "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]
        server = Postgres(port, "postgres")
        with Daemon(command, folder / "log", server.answers, signal.SIGINT, cwd=folder, **AS_SERVER) as daemon:
            yield replace(server, daemon=daemon)


@contextmanager
def start_mysql(*options):
    install, mariadbd, port = program("mariadb-install-db"), program("mariadbd"), free_port()
    with server_folder() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=16M"]
        run_as_server(install, *common, "--skip-test-db", folder=folder)
        (folder / "init.sql").write_text(
            f"GRANT ALL ON *.* TO '{MySql.user}'@'%' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        )
        command = [
            *(mariadbd, *common, f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"),
            *(f"--init-file={folder}/init.sql", "--skip-name-resolve", "--character-set-server=utf8mb4"),
            *("--innodb-flush-log-at-trx-commit=0", *options),
        ]
        server = MySql(port, "mysql")
        with Daemon(command, folder / "log", server.answers, cwd=folder, **AS_SERVER) as daemon:
            yield replace(server, daemon=daemon)


@pytest.fixture(scope="session")
def postgres_server():
    with start_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    with postgres_server.another() as database:
        yield database


@pytest.fixture(scope="session")
def mysql_server():
    with start_mysql() as server:
        yield server


@pytest.fixture
def mysql(mysql_server):
    with mysql_server.another() as database:
        yield database


@dataclass(frozen=True)
class Bucket:
    port: int
    client: Any
    name: str = ""
    region = "us-east-1"
    access_key = "test-key"
    secret_key = PASSWORD

    @property
    def url(self):
        return f"s3://{self.name}"

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def settings(self):
        return {name: getattr(self, name) for name in ("url", "endpoint", "region", "access_key", "secret_key")}

    def write(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)


@pytest.fixture(scope="session", autouse=True)
def no_cloud_metadata():
    """No S3 client, here or in a subprocess, may ask the machine's cloud for credentials."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    import boto3

    server = Bucket(free_port(), None)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", server.port]
    with Daemon(command, tmp_path_factory.mktemp("s3") / "log", lambda: is_listening(server.port)):
        keys = {"aws_access_key_id": server.access_key, "aws_secret_access_key": server.secret_key}
        yield replace(server, client=boto3.client("s3", server.region, endpoint_url=server.endpoint, **keys))


@pytest.fixture
def s3(s3_server):
    bucket = replace(s3_server, name=fresh_name())
    bucket.client.create_bucket(Bucket=bucket.name)
    return bucket


@dataclass(frozen=True)
class SftpFolder:
    """`path` is the same folder on the local disk. The server takes keys only."""

    port: int
    path: Path
    private_key: str
    host_key: str
    user = getpass.getuser()

    @property
    def url(self):
        return f"sftp://{self.user}@127.0.0.1:{self.port}{self.path}"

    @property
    def settings(self):
        return {"url": self.url, "private_key": self.private_key, "host_key": self.host_key}


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    """Runs as the user of the tests, and admits that user alone, with a key made for this session."""
    sshd, keygen, port = program("sshd"), program("ssh-keygen"), free_port()
    folder = tmp_path_factory.mktemp("sshd")
    if os.geteuid() == 0:
        # Debian's service would create this folder, without which sshd refuses to start as root.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    for key in ("host", "client"):
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / key], check=True)
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/client.pub\n"
        f"AllowUsers {SftpFolder.user}\nPidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\n"
        "DisableForwarding yes\nMaxStartups 100\nSubsystem sftp internal-sftp\nForceCommand internal-sftp\n"
    )
    with Daemon([sshd, "-D", "-e", "-f", folder / "config"], folder / "log", lambda: is_listening(port)):
        yield SftpFolder(port, folder, (folder / "client").read_text(), (folder / "host.pub").read_text().strip())


@pytest.fixture
def sftp(sftp_server, tmp_path_factory):
    return replace(sftp_server, path=tmp_path_factory.mktemp("sftp"))
