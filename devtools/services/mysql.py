"""MySQL from conda-forge, with the binary log that Debezium reads."""

import os
import secrets
from typing import Any

import pymysql  # type: ignore[import-untyped]

from devtools.services.fetch import conda_program
from devtools.services.process import HOST
from devtools.services.service import Service, unique_name


class MySQL(Service):
    title = "MySQL"
    user = "kappadex"

    def __init__(self) -> None:
        super().__init__()
        self.password = secrets.token_hex(16)
        self.environment = {"MYSQL_PWD": self.password}

    def new_database_url(self) -> str:
        """An empty database. The password is not in the URL but in `environment`."""
        name = unique_name()
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {name}")
        return f"mysql+pymysql://{self.user}@{self.address}/{name}"

    def connect(self, url: str | None = None) -> Any:
        database = url.rpartition("/")[2] if url else None
        login = {"user": self.user, "password": self.password}
        return pymysql.connect(host=HOST, port=self.port, database=database, autocommit=True, **login)

    def prepare(self) -> list[str]:
        mysqld = [conda_program("mysql-server", "mysqld"), "--no-defaults", f"--datadir={self.folder}/data"]
        mysqld += ["--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF", "--performance-schema=OFF"]
        if os.geteuid() == 0:
            mysqld.append("--user=root")
        self.run(*mysqld, "--initialize-insecure")
        accounts = self.folder / "accounts.sql"
        accounts.write_text(
            f"ALTER USER root@localhost IDENTIFIED BY '{self.password}';\n"
            f"CREATE USER IF NOT EXISTS {self.user} IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user};\n"
        )
        listen = [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [*mysqld, *listen, "--mysqlx=OFF", "--default-time-zone=+00:00", f"--init-file={accounts}"]

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True
