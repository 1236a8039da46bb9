"""Times with and without UTC offsets, in uploads and under a model's schema."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from engine.data.problem import list_date_parts
from engine.errors import InvalidDataError
from engine.inference.parts import append_derived
from engine.model.schema import Column, Schema
from service.encoding.encoder import FeatureEncoder
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset, encode_with_schema
from tests.service.tables.files import Table, encode_content, to_csv, write_parquet

TOKYO_NOON = datetime(2024, 1, 10, 3, tzinfo=UTC).timestamp()
NOON = TOKYO_NOON + 9 * 3600


def make_table(*cells, **options):
    return Table(to_csv(["t", "y"], [[cell, "ab"[n % 2]] for n, cell in enumerate(cells)]), **options)


def train_schema(*cells, **options):
    return encode_dataset(make_table(*cells, **options), ColumnRoles("y")).data.schema


def list_routes(schema, cell):
    """Return, for each route, a function that encodes `cell`."""
    encoder, timestamp = FeatureEncoder(schema), datetime.fromisoformat(cell)
    typed = write_parquet(pa.table({"t": [timestamp], "y": ["a"]}))
    return [
        lambda: encoder.encode_json(json.dumps({"rows": [{"t": cell}]}).encode()).values,
        lambda: encoder.encode_columns({"t": [timestamp.strftime("%d %b %Y %H:%M %z").strip()]}).values,
        lambda: encode_content(encoder, f"t / {cell}"),
        lambda: encode_content(encoder, typed),
        lambda: encode_with_schema(make_table(cell), schema).data.values,
        lambda: encode_with_schema(Table(typed), schema).data.values,
    ]


@pytest.mark.parametrize(
    ("training", "options", "cell", "expected"),
    [
        (["2024-01-01T08:00+09:00"] * 2, {}, "2024-01-10T12:00:00", TOKYO_NOON),
        (["13/01/2024 08:00 +0900"] * 2, {}, "2024-01-10T12:00:00", TOKYO_NOON),
        (["2024-01-01T08:00+09:00"] * 2, {}, "2024-01-10T04:00:00+01:00", TOKYO_NOON),
        (["2024-01-01 08:00"] * 2, {"timezone": "Asia/Tokyo"}, "2024-01-10T12:00:00", TOKYO_NOON),
        (["2024-01-01 08:00"] * 2, {"timezone": "Asia/Tokyo"}, "2024-01-10T12:00:00+09:00", TOKYO_NOON),
        (["2024-01-01 08:00"] * 2, {}, "2024-01-10T12:00:00", NOON),
        (["2024-01-01 08:00"] * 2, {}, "2024-01-10T12:00:00Z", NOON),
        (["2024-01-01 08:00Z"] * 2, {}, "2024-01-10T12:00:00+09:00", TOKYO_NOON),
        (["2024-01-01 08:00+01:00", "2024-07-01 08:00+02:00"], {}, "2024-01-10T12:00:00+09:00", TOKYO_NOON),
    ],
)
def test_every_route_reads_time_in_the_training_zone(training, options, cell, expected):
    for route in list_routes(train_schema(*training, **options), cell):
        assert route().tolist() == [[expected]]


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        (["2024-01-01 08:00"] * 2, "2024-01-10T12:00:00+09:00"),
        (["2024-01-01 08:00+01:00", "2024-07-01 08:00+02:00"], "2024-01-10T12:00:00"),
    ],
)
def test_every_route_rejects_time_whose_zone_is_unknown(training, cell):
    for route in list_routes(train_schema(*training), cell):
        with pytest.raises(InvalidDataError, match="`timezone`"):
            route()


def test_format_1_column_reads_every_time_in_utc():
    schema = Schema((Column("t", "datetime"),), "y", "classification", ("a", "b"))
    for cell, expected in (("2024-01-10T12:00:00", NOON), ("2024-01-10T12:00:00+09:00", TOKYO_NOON)):
        assert [route().item() for route in list_routes(schema, cell)] == [expected] * 6


@pytest.mark.parametrize("name", ["Europe/Berlin", "Australia/Lord_Howe", "America/St_Johns"])
def test_local_times_and_date_parts_equal_zoneinfo_across_transitions(name):
    zone = ZoneInfo(name)
    local = [datetime(2024, 1, 1) + timedelta(minutes=30 * n) for n in range(366 * 48)]
    data = encode_dataset(make_table(*local, timezone=name), ColumnRoles("y")).data
    instants = [timestamp.replace(tzinfo=zone).timestamp() for timestamp in local]
    assert_array_equal(data.values[:, 0], instants)
    assert_array_equal(
        FeatureEncoder(data.schema).encode_columns({"t": list(map(str, local))}).values[:, 0], instants
    )
    timestamps = (datetime.fromtimestamp(instant, zone) for instant in instants)
    parts = append_derived(list_date_parts(data.schema), np.array(instants)[:, None])[:, 1:]
    assert_array_equal(
        parts, [[timestamp.weekday(), timestamp.month, timestamp.hour] for timestamp in timestamps]
    )


def test_upload_reads_time_without_offset_in_the_only_offset_or_asks_for_a_zone():
    table = make_table("2024-01-10 12:00+09:00", "2024-01-10 12:00")
    assert table.cells["t"] == [datetime(2024, 1, 10, 3)] * 2
    assert table.has_warning("line 3", "+09:00", "`timezone`")
    cells = "2024-01-10 12:00+01:00", "2024-07-10 12:00+02:00", "2024-07-10 12:00"
    with pytest.raises(InvalidDataError, match=r"line 4.*`timezone`"):
        make_table(*cells)
    assert make_table(*cells, timezone="Europe/Berlin").cells["t"][1:] == [datetime(2024, 7, 10, 10)] * 2


def test_upload_keeps_the_zone_that_parquet_declares():
    content = write_parquet(pa.table({"t": pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))}))
    assert Table(content).profiles["t"].timezone == "Asia/Tokyo"


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc", "Asia", "none", "", "+25:00"])
def test_upload_rejects_unknown_timezone(name):
    with pytest.raises(ValidationError, match="IANA"):
        make_table("2024-01-10", timezone=name)
