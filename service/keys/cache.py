"""The API keys that this process accepts. They are refreshed in the background, so a check needs no database."""

import hashlib
import threading
from typing import Literal, get_args

from sqlalchemy import select

from service.core.callers import ADMIN_CALLER, LOCAL_CALLER, Caller
from service.core.errors import ForbiddenError, UnauthorizedError
from service.core.settings import get_settings
from service.database.connection import begin_poll_transaction
from service.database.tables import keys

# Each scope includes those before it.
Scope = Literal["public", "predict", "train", "admin"]
SCOPE_RANKS = {scope: rank for rank, scope in enumerate(get_args(Scope))}
KEY_REFRESH_INTERVAL_SECONDS = 0.4


def hash_key(key: bytes) -> bytes:
    """Hash an API key. Issued keys are long and random, so a slow password hash would add nothing."""
    return hashlib.sha256(key).digest()


class ApiKeyCache:
    def __init__(self) -> None:
        self._allows_all = False
        self._callers: dict[bytes, Caller] = {}
        # Otherwise a slow read could bring back a key that a later read saw deleted.
        self._refresh_lock = threading.Lock()

    def refresh(self) -> None:
        admin_key = get_settings().admin_key
        self._allows_all = admin_key is None
        if admin_key is not None:
            with self._refresh_lock, begin_poll_transaction() as connection:
                rows = connection.execute(select(keys))
                issued = {row.digest: Caller(id=row.id, name=row.name, scope=row.scope) for row in rows}
                self._callers = issued | {hash_key(admin_key.get_secret_value().encode()): ADMIN_CALLER}

    def authorize(self, authorization: bytes | None, required_scope: Scope) -> Caller:
        """Return the key in the Authorization header. Raise unless it has `required_scope`."""
        if self._allows_all:
            return LOCAL_CALLER
        scheme, _, key = (authorization or b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError("This route needs a key. Send it as `Authorization: Bearer KEY`.")
        caller = self._callers.get(hash_key(key.strip()))
        if caller is None:
            raise UnauthorizedError(
                "This key is wrong or was deleted. An admin can issue one with POST /v1/keys."
            )
        if SCOPE_RANKS[caller.scope] < SCOPE_RANKS[required_scope]:
            raise ForbiddenError(
                f"This needs a key of scope {required_scope!r}, and yours has {caller.scope!r}."
            )
        return caller


api_key_cache = ApiKeyCache()
