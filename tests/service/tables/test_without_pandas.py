"""The service does not import pandas, without which Arrow cannot convert a nanosecond timestamp to Python."""

import subprocess
import sys

from tests.service.harness import ROOT

PROGRAM = """
import sys
import pyarrow as pa
from engine.model.schema import Column, Schema
from service.encoding.encoder import FeatureEncoder
from service.training.warm_up import warm_up_training

warm_up_training()
encoder = FeatureEncoder(Schema((Column("at", "category", ("2024-01-31",)),), "y", "regression"))
print(encoder.encode_table(pa.table({"at": pa.array([1], pa.timestamp("ns"))})).unseen, "pandas" in sys.modules)
"""


def test_unseen_nanosecond_timestamp_is_counted_without_pandas():
    assert (
        subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=ROOT, text=True) == "{'at': 1} False\n"
    )
