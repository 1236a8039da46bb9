"""Databases and models that other versions wrote."""

import json
import lzma

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import insert, select

from engine.formats.native import FORMAT_VERSION, MAGIC, PREAMBLE
from service.database.tables import metadata, versions
from tests.service.harness import Process, assert_problem_response
from tests.service.upgrades.record import FIXTURE_DIRECTORY


def test_the_migrations_make_the_tables_as_they_are_defined(deployment):
    with deployment.migrate().connect() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), metadata)
    # On SQLite the queue's tables stand beside ours.
    theirs = [each for each in differences if each[0] == "remove_table"]
    theirs += [
        each
        for each in differences
        if each[0] == "remove_index" and each[1].table.name not in metadata.tables
    ]
    assert [each for each in differences if each not in theirs] == []


@pytest.mark.own_database
def test_postgresql_is_not_migrated_at_startup(deployment, postgres):
    process = deployment.launch(Process, ["worker"], database_url=postgres.create_database())
    assert process.wait() == 1
    assert "treevote migrate" in process.log


def test_a_newer_schema_is_refused(deployment):
    with deployment.migrate().connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    process = deployment.launch(Process, ["migrate"])
    assert process.wait() == 1
    assert "newer Treevote" in process.log


@pytest.mark.own_database
@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_recorded_models_predict_the_same_and_a_later_format_is_rejected(deployment_factory, number):
    recorded = json.loads((FIXTURE_DIRECTORY / f"format-{number}.json").read_text())
    with deployment_factory("sqlite") as deployment:
        (deployment.log_directory / "treevote.db").write_bytes(
            lzma.decompress((FIXTURE_DIRECTORY / f"format-{number}.xz").read_bytes())
        )
        with deployment.migrate().connect() as connection:
            row = connection.execute(select(versions).filter_by(name="linear")).mappings().one()
            header = PREAMBLE.pack(MAGIC, 99) + row["header"][PREAMBLE.size :]
            future = {**row, "id": 1000, "version": 2, "job_id": None, "format_version": 99, "header": header}
            connection.execute(insert(versions).values(future))
        client = deployment.start_server(training_workers=0).client
        detail = assert_problem_response(client.get("/v1/models/linear:2/export"), 409)
        assert "99" in detail
        assert f" {FORMAT_VERSION}" in detail
        assert (
            "99"
            in client.post("/v1/models/linear:2/predict", json={"rows": recorded["rows"]}).json()["detail"]
        )
        for name, answers in recorded["answers"].items():
            rows = client.predict(name, recorded["rows"])["predictions"]
            assert [row["probabilities"] for row in rows] == [
                pytest.approx(each, rel=1e-9) for each in answers
            ]
