import pytest

from tests.service.harness import PENGUINS, Deployment
from tests.service.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def deployment_factory(request, tmp_path_factory):
    """Makes a `Deployment` on an empty database, by default of the kind that `--database` names."""

    def make(database=None):
        directory = tmp_path_factory.mktemp("deployment")
        if (database or request.config.getoption("--database")) == "sqlite":
            return Deployment(f"sqlite:///{directory / 'treevote.db'}", directory)
        return Deployment(request.getfixturevalue("postgres").create_database(), directory).migrate()

    return make


@pytest.fixture
def deployment(deployment_factory):
    """For a test that needs its own settings, replicas or restarts. Each process takes seconds to start."""
    with deployment_factory() as deployment:
        yield deployment


@pytest.fixture(scope="session")
def server(deployment_factory):
    """The server that most tests share, with one training worker and no key."""
    with deployment_factory() as deployment:
        yield deployment.start_server()


@pytest.fixture(scope="module")
def shared_database_deployment(server, tmp_path_factory):
    """The shared server's database, for replicas that need no worker of their own."""
    with Deployment(server.database_url, tmp_path_factory.mktemp("replicas")) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def penguins(client):
    return client.upload(PENGUINS, missing="NA")
