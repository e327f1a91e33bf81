"""A throw-away PostgreSQL on loopback, with Jesse's ``candle`` table."""

import io
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg2
from psycopg2 import sql

from tests.support.real_data import lacking

_CANDLE_TABLE = """
CREATE SCHEMA IF NOT EXISTS {schema};
CREATE TABLE IF NOT EXISTS {schema}.candle (
    id uuid PRIMARY KEY, timestamp bigint NOT NULL,
    open real NOT NULL, close real NOT NULL, high real NOT NULL, low real NOT NULL, volume real NOT NULL,
    exchange varchar(255) NOT NULL, symbol varchar(255) NOT NULL, timeframe varchar(255)
);
CREATE UNIQUE INDEX IF NOT EXISTS candle_exchange_symbol_timeframe_timestamp
    ON {schema}.candle (exchange, symbol, timeframe, timestamp)
"""


@dataclass(frozen=True)
class Postgres:
    port: int
    host: str = "127.0.0.1"
    user: str = "jesse_user"
    password: str = "loopback-only-4821"
    name: str = "postgres"

    @property
    def url(self):
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/{self.name}"

    def execute(self, statement, parameters=None):
        with closing(psycopg2.connect(self.url)) as connection, connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def add_candles(self, exchange, symbol, rows, timeframe="1m", schema="public"):
        """Insert rows in Jesse's column order. A timeframe of None is stored as NULL, as older Jesse did."""
        labels = "\t".join([exchange, symbol, timeframe or r"\N"])
        lines = (
            f"{uuid.uuid4()}\t{int(time)}\t{open_}\t{close}\t{high}\t{low}\t{volume}\t{labels}\n"
            for time, open_, close, high, low, volume in rows.tolist()
        )
        names = {"schema": sql.Identifier(schema)}
        with closing(psycopg2.connect(self.url)) as connection, connection, connection.cursor() as cursor:
            cursor.execute(sql.SQL(_CANDLE_TABLE).format(**names))
            cursor.copy_expert(sql.SQL("COPY {schema}.candle FROM STDIN").format(**names), io.StringIO("".join(lines)))
            cursor.execute(sql.SQL("ANALYZE {schema}.candle").format(**names))


@contextmanager
def running_postgres():
    """Yield a ``Postgres``, or skip the test where none is installed."""
    binaries = _binaries()
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="jesse-mcp-postgres-") as folder:
        server = Postgres(_free_port())
        owner = _owner()
        if owner:
            os.chown(folder, owner["user"], owner["group"])
        Path(folder, "password").write_text(server.password)
        Path(folder, "password").chmod(0o644)

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **owner)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "-U", server.user, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        options = f"-h {server.host} -p {server.port} -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield server
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def _binaries():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = installed[-1] if installed else shutil.which("initdb")
    if not initdb:
        lacking("PostgreSQL, with initdb in /usr/lib/postgresql or on PATH")
    return Path(initdb).resolve().parent


def _owner():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
