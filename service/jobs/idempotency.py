"""The `Idempotency-Key` header. A key belongs to one caller, and to one request."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import orjson
from sqlalchemy import select

from service.core.callers import current_caller
from service.core.errors import InvalidInputError
from service.database.connection import begin_read_transaction, to_json
from service.database.tables import jobs
from service.jobs.repository import load_job
from service.jobs.schemas import Job, JobSpec


@dataclass(frozen=True)
class IdempotencyKey:
    header_value: str
    caller_id: str
    request_digest: str

    @classmethod
    def from_request(cls, header_value: str, path: str, body: Any) -> Self:
        """The digest ignores `wait`, and the white space and field order of the JSON `body`."""
        caller = current_caller.get()
        assert caller is not None
        canonical_request = orjson.dumps([path, body], option=orjson.OPT_SORT_KEYS)
        return cls(header_value, caller.id, hashlib.sha256(canonical_request).hexdigest())

    @property
    def _scoped_value(self) -> str:
        # No header contains a line feed, so this never equals an unscoped key.
        return f"{self.caller_id}\n{self.header_value}"

    def to_columns(self) -> dict[str, str]:
        return {"idempotency_key": self._scoped_value, "request_digest": self.request_digest}

    def find_job(self) -> Job | None:
        """Return the caller's job with this key. Raise if another request created it."""
        query = select(jobs).filter_by(idempotency_key=self._scoped_value)
        with begin_read_transaction() as connection:
            row = connection.execute(query).mappings().first()
            if row is None:
                return None
            if row["request_digest"] != self.request_digest:
                raise InvalidInputError(
                    f"The Idempotency-Key {self.header_value!r} was used for job {row['id']}, whose request had "
                    "another path or body. Use a new key for a new request."
                )
            return load_job(connection, row)

    def find_unscoped_job(self, spec: JobSpec) -> Job | None:
        """Return the same request's job from schema revision 0001, which stored no caller or digest."""
        query = select(jobs).filter_by(idempotency_key=self.header_value, kind=spec.kind)
        with begin_read_transaction() as connection:
            row = connection.execute(query).mappings().first()
            if row is None or row["request"] != orjson.loads(to_json(spec.request)):
                return None
            # What the path names: a leaderboard's dataset, or else the model. A training job has neither.
            path_field = "dataset" if spec.kind == "leaderboard" else "model"
            is_same_path = row["plan"].get(path_field) == spec.plan.get(path_field)
            return load_job(connection, row) if is_same_path else None
