"""A snapshot is an archive of a database that a release wrote, with that release's exports and replies."""

import json
import subprocess
import tarfile
from pathlib import Path

from tests.service.postgres import find_program

SNAPSHOT_DIRECTORY = Path(__file__).parent / "archives"
ADMIN_KEY = "the-snapshots-admin-key"


def get_snapshot_path(revision, dialect):
    return SNAPSHOT_DIRECTORY / f"revision-{revision}-{dialect}.tar.xz"


def run_postgresql_client(program, database_url, *arguments):
    command = [find_program("initdb").with_name(program), "--no-owner", "--dbname", database_url, *arguments]
    subprocess.run(command, check=True)


def restore_snapshot(revision, database_url, directory):
    """Fill the empty database, extract the exports into `directory`, and return the recorded replies."""
    dialect = database_url.partition(":")[0]
    with tarfile.open(get_snapshot_path(revision, dialect)) as archive:
        archive.extractall(directory)
    if dialect == "sqlite":
        (directory / "database").move(database_url.removeprefix("sqlite:///"))
    else:
        run_postgresql_client("pg_restore", database_url, "--exit-on-error", directory / "database")
    return json.loads((directory / "recording.json").read_text())


def send_request(client, request):
    """Return the body of the successful reply to `request`, which holds arguments of `client.request`."""
    reply = client.request(**request)
    assert reply.is_success, f"{request['url']}: {reply.text}"
    return reply.json() if reply.headers["content-type"] == "application/json" else reply.text
