"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.service.harness import find_free_port, make_unique_name


def find_program(name):
    """Its path. Without it the test is skipped, or fails in CI."""
    directories = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    path = shutil.which(name, path=os.pathsep.join(directories))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return Path(path).resolve()


class Postgres:
    def __init__(self):
        self._programs = find_program("initdb").parent
        self._directory = Path(tempfile.mkdtemp(prefix="treevote-postgres-"))
        self._port = find_free_port()
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run(
            "initdb", "--username=treevote", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )

    def start(self):
        options = (
            f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off -c max_connections=300"
        )
        self._run("pg_ctl", "start", "--wait", "--log", self._directory / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def create_database(self):
        name = make_unique_name().replace("-", "_")
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._directory)

    def _build_url(self, database):
        return f"postgresql://treevote@127.0.0.1:{self._port}/{database}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._directory / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self._directory, user=self._user)
