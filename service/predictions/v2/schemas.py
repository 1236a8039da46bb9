"""The protocol's bodies, for the API reference."""

from typing import Any

from pydantic import BaseModel, Field


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int] = Field(description="-1 is any size.")


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Liveness(BaseModel):
    live: bool


class Readiness(BaseModel):
    ready: bool


class ModelReadiness(Readiness):
    name: str


class Tensor(TensorMetadata):
    data: list[Any] = Field([], description="Row after row, flat or nested. Absent from a binary tensor.")
    parameters: dict[str, Any] = Field({}, description="`binary_data_size`, for a binary tensor.")


class NamedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] = Field({}, description="`binary_data`, to choose for this output alone.")


class InferenceRequest(BaseModel):
    id: str = ""
    inputs: list[Tensor]
    outputs: list[NamedOutput] = Field([], description="By default all but `votes`.")
    parameters: dict[str, Any] = Field({}, description="`binary_data_output`, to get binary tensors.")


class InferenceReply(BaseModel):
    model_name: str
    model_version: str
    id: str = ""
    outputs: list[Tensor]
    parameters: dict[str, str] = Field({}, description="`warnings`, as JSON text, if there are any.")
