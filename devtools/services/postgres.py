"""The PostgreSQL that is installed on this machine, as a cluster of its own."""

import os
import pwd
import secrets
import signal
from pathlib import Path
from typing import Any

import psycopg

from devtools.services.fetch import find_program
from devtools.services.process import HOST
from devtools.services.service import Service, unique_name


class Postgres(Service):
    title = "PostgreSQL"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    user = "kappadex"

    def __init__(self) -> None:
        super().__init__()
        self.password = secrets.token_hex(16)
        self.environment = {"PGPASSWORD": self.password}

    def new_database_url(self) -> str:
        """An empty database. The password is not in the URL but in `environment`."""
        name = unique_name()
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def connect(self, url: str | None = None) -> psycopg.Connection[Any]:
        url = url or self._url("postgres")
        return psycopg.connect(url, password=self.password, autocommit=True, connect_timeout=30)

    def prepare(self) -> list[str]:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = find_program("initdb", "Install PostgreSQL (Debian: apt-get install postgresql).", *debian)
        password_file = self.folder / "password"
        password_file.write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.run_as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, password_file):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        login = ["--username", self.user, "--pwfile", password_file.name, "--auth", "scram-sha-256"]
        self.run(initdb, "--pgdata", "data", "--encoding", "UTF8", "--no-locale", "--no-sync", *login)
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_replication_slots": 64,
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # a killed server leaves nothing in /dev/shm
        }
        postgres = Path(initdb).resolve().with_name("postgres")
        return [str(postgres), "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def _url(self, database: str) -> str:
        return f"postgresql://{self.user}@{self.address}/{database}"
