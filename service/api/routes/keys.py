"""Issuing and deleting keys."""

import secrets

from service.api.dependencies import Paging
from service.api.routing import create_router, require_scope
from service.core.errors import ForbiddenError
from service.core.pagination import Page
from service.core.settings import get_settings
from service.keys import repository
from service.keys.cache import api_key_cache, hash_key
from service.keys.schemas import IssuedKey, Key, KeyRequest

router = create_router("/v1/keys", "Keys")


@router.post("", status_code=201, dependencies=[require_scope("admin")])
def issue_key(body: KeyRequest) -> IssuedKey:
    """Issue a key.

    Other replicas accept it within a second.

    403: TREEVOTE_ADMIN_KEY is not set.
    """
    if get_settings().admin_key is None:
        raise ForbiddenError(
            "TREEVOTE_ADMIN_KEY is not set, so no key is checked and an issued key would protect nothing. "
            "Set it and restart the service."
        )
    key = f"tv_{secrets.token_urlsafe(32)}"
    stored = repository.insert_key(body, hash_key(key.encode()))
    api_key_cache.refresh()
    return IssuedKey(**vars(stored), key=key)


@router.get("", dependencies=[require_scope("admin")])
def list_keys(page: Paging) -> Page[Key]:
    """List keys.

    Newest first.
    """
    return repository.list_keys(page)


@router.get("/{key_id}", dependencies=[require_scope("admin")])
def get_key(key_id: str) -> Key:
    """Describe a key."""
    return repository.get_key(key_id)


@router.delete("/{key_id}", status_code=204, dependencies=[require_scope("admin")])
def delete_key(key_id: str) -> None:
    """Delete a key.

    Every replica rejects the key within a second.
    """
    repository.delete_key(key_id)
    api_key_cache.refresh()
