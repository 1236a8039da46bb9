"""The Open Inference Protocol, through the unmodified Triton client."""

import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from tests.service.harness import TREE, assert_problem_response, assert_status
from tests.service.predictions.support import (
    assert_votes_add_up,
    get_model_name,
    import_model,
    make_constant_model,
    set_alias,
)


@pytest.fixture(scope="module")
def v2(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as v2:
        yield v2


@pytest.fixture(scope="module")
def numeric(client):
    return client.fit("a,b,y / 0,0,10 / 0,1,20 / 1,0,30 / 1,1,40 / ,0,50 / ,1,50", **TREE)


def make_tensor(name, array, **options):
    infer_input = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return infer_input.set_data_from_numpy(array, **options)


def make_column_tensors(metadata, rows, **options):
    """Return a tensor for each input in `metadata`. Empty text and NaN are missing values."""
    inputs = []
    for column in metadata["inputs"]:
        absent = "" if column["datatype"] == "BYTES" else np.nan
        cells = [absent if row[column["name"]] is None else row[column["name"]] for row in rows]
        inputs.append(
            make_tensor(column["name"], np.array(cells, triton_to_np_dtype(column["datatype"])), **options)
        )
    return inputs


def test_health_and_metadata(v2, forest):
    name = get_model_name(forest)
    assert v2.is_server_live()
    assert v2.is_server_ready()
    assert v2.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert v2.is_model_ready(name)
    assert v2.is_model_ready(name, "1")
    assert not v2.is_model_ready(name, "99")
    metadata = v2.get_model_metadata(name)
    assert metadata == v2.get_model_metadata(name, "live")
    assert metadata["versions"] == ["1"]
    assert {"name": "island", "datatype": "BYTES", "shape": [-1]} in metadata["inputs"]
    assert {"name": "probabilities", "datatype": "FP64", "shape": [-1, 3]} in metadata["outputs"]


def test_default_client_handles_text_columns_and_missing_values(v2, client, forest, penguin_rows):
    expected = client.predict(forest, penguin_rows)["predictions"]

    result = v2.infer(
        get_model_name(forest),
        make_column_tensors(v2.get_model_metadata(forest), penguin_rows),
        request_id="r1",
    )

    assert result.get_response()["id"] == "r1"
    assert [label.decode() for label in result.as_numpy("prediction")] == [a["prediction"] for a in expected]
    assert result.as_numpy("probabilities").tolist() == [list(a["probabilities"].values()) for a in expected]
    assert result.as_numpy("votes") is None


@pytest.mark.parametrize("binary", [True, False])
def test_votes_output_is_returned_on_request(v2, forest, penguin_rows, binary):
    inputs = make_column_tensors(v2.get_model_metadata(forest), penguin_rows[:3], binary_data=binary)
    outputs = [
        triton.InferRequestedOutput("votes", binary),
        triton.InferRequestedOutput("probabilities", not binary),
    ]

    result = v2.infer(get_model_name(forest), inputs, model_version="1", outputs=outputs)

    assert ("data" in result.get_output("votes")) != binary
    for votes, row in zip(result.as_numpy("votes"), result.as_numpy("probabilities"), strict=True):
        probabilities = dict(zip(["Adelie", "Chinstrap", "Gentoo"], row, strict=True))
        assert_votes_add_up(
            {"prediction": "Adelie", "probabilities": probabilities, "votes": json.loads(votes)}
        )


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int32, np.uint8, np.bool_])
def test_numeric_input_is_accepted_as_matrix_or_named_tensors(v2, numeric, dtype, binary):
    values = np.array([[1, 0], [0, 1]], dtype)
    by_name = [make_tensor("b", values[:, 1:], binary_data=binary), make_tensor("a", values[:, 0])]
    for inputs in ([make_tensor("input-0", values, binary_data=binary)], by_name):
        assert v2.infer(numeric, inputs).as_numpy("prediction").tolist() == [30, 20]


@pytest.mark.parametrize("n_rows", [0, 300_000])
def test_infer_handles_empty_and_large_batches(v2, numeric, n_rows):
    values = np.resize([[1, 0], [0, 1], [np.nan, 1]], (n_rows, 2))
    predictions = v2.infer(numeric, [make_tensor("x", values)]).as_numpy("prediction")
    assert np.array_equal(predictions, np.resize([30, 20, 50], n_rows))


@pytest.mark.parametrize(("labels", "dtype"), [([False, True], np.bool_), ([-5, 4000000001], np.int64)])
def test_labels_keep_their_type(v2, client, labels, dtype):
    model = client.fit(
        "x,y / 1,{} / 2,{}".format(*map(json.dumps, labels)), **TREE | {"task": "classification"}
    )
    predictions = v2.infer(model, [make_tensor("x", np.array([1.0, 2.0]))]).as_numpy("prediction")
    assert (predictions.tolist(), predictions.dtype) == (labels, dtype)


def test_plain_json_may_be_nested_and_hold_nulls(client, numeric):
    body = {"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP64", "data": [[1, 0], [None, 0]]}]}
    assert assert_status(client.post(f"/v2/models/{get_model_name(numeric)}/infer", json=body)) == {
        "model_name": get_model_name(numeric),
        "model_version": "1",
        "outputs": [{"name": "prediction", "datatype": "FP64", "shape": [2], "data": [30, 50]}],
    }


def test_an_unseen_category_is_a_warning_in_the_parameters(v2, client):
    model = client.fit("fruit,y / apple,10 / pear,30", **TREE)
    result = v2.infer(model, [make_tensor("fruit", np.array(["pear", "kiwi"], object))])
    (warning,) = json.loads(result.get_response()["parameters"]["warnings"])
    assert (warning["row"], warning["column"]) == (1, "fruit")


def test_model_name_resolves_to_live_version(v2, client):
    name = get_model_name(import_model(client, make_constant_model(10)))
    import_model(client, make_constant_model(20), name)
    assert_status(set_alias(client, name, 2))
    inputs = [make_tensor("x", np.zeros(1))]
    predictions = [
        v2.infer(name, inputs, version).as_numpy("prediction")[0] for version in ("", "1", "latest")
    ]
    assert predictions == [20, 10, 20]
    assert v2.get_model_metadata(name)["versions"] == ["1", "2"]


def test_triton_client_parses_error_responses(v2, forest, numeric):
    with pytest.raises(InferenceServerException, match=r"^\[404\] .*nothing"):
        v2.get_model_metadata("nothing")
    with pytest.raises(InferenceServerException, match=r"^\[422\] .*one input for each column"):
        v2.infer(forest, [make_tensor("x", np.zeros((1, 7)))])
    with pytest.raises(InferenceServerException, match=r"^\[422\] .*Did you mean 'prediction'"):
        v2.infer(
            numeric, [make_tensor("x", np.zeros((1, 2)))], outputs=[triton.InferRequestedOutput("predict")]
        )


def make_binary_fields(size, datatype="FP64"):
    return {"datatype": datatype, "data": None, "parameters": {"binary_data_size": size}}


@pytest.mark.parametrize(
    ("inputs", "binary", "cause"),
    [
        ([], b"", "absent"),
        ([{"name": "a", "shape": [1], "data": [1]}], b"", "absent"),
        ([{"shape": [2, 2]}], b"", "does not fit its shape"),
        ([{"shape": [2, 1]}], b"", "takes [rows, 2]"),
        ([{"shape": [2, 2], "data": [[1, 2, 3], [4]]}], b"", "Row 0"),
        ([{"shape": [-1, 2]}], b"", "shape"),
        ([{"datatype": "FP65"}], b"", "Did you mean"),
        ([{"data": [1, "abc"]}], b"", "abc"),
        ([{"data": [1, 10**400]}], b"", "number"),
        ([{"data": None}], b"", "neither"),
        ([{"name": "a", "shape": [2]}, {"name": "b", "shape": [1], "data": [1]}], b"", "every row"),
        ([{"name": "a", "shape": [2]}, {"name": "a", "shape": [2]}], b"", "twice"),
        ([make_binary_fields(16)], bytes(8), "only 8 are left"),
        ([make_binary_fields(16)], bytes(20), "4 bytes follow"),
        ([make_binary_fields(15)], bytes(15), "FP64"),
        ([make_binary_fields(6, "BYTES")], struct.pack("<I", 9) + b"ab", "UTF-8"),
        ([make_binary_fields(5, "BYTES")], struct.pack("<I", 1) + b"\xff", "UTF-8"),
    ],
)
def test_malformed_request_error_names_the_cause(client, numeric, inputs, binary, cause):
    valid = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [1, 0]}
    head = json.dumps({"inputs": [valid | fields for fields in inputs]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    response = client.post(f"/v2/models/{numeric}/infer", content=head + binary, headers=headers)
    assert cause in assert_problem_response(response)
    assert cause in response.json()["error"]
