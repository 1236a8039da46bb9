"""Queries for issued API keys."""

from sqlalchemy import delete, insert, select

from service.core.errors import NotFoundError
from service.core.pagination import Page, PageRequest
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.tables import generate_id, keys
from service.keys.schemas import Key, KeyRequest

NOT_FOUND_MESSAGE = "No key has this id. GET /v1/keys lists them."


def insert_key(request: KeyRequest, digest: bytes) -> Key:
    statement = insert(keys).values(id=generate_id("key"), digest=digest, **request.model_dump())
    with begin_write_transaction() as connection:
        return Key.model_validate(connection.execute(statement.returning(keys)).mappings().one())


def list_keys(page: PageRequest) -> Page[Key]:
    with begin_read_transaction() as connection:
        return page.fetch_newest_first(connection, select(keys), keys.c.serial, Key.model_validate)


def get_key(key_id: str) -> Key:
    with begin_read_transaction() as connection:
        if row := connection.execute(select(keys).filter_by(id=key_id)).mappings().first():
            return Key.model_validate(row)
    raise NotFoundError(NOT_FOUND_MESSAGE)


def delete_key(key_id: str) -> None:
    with begin_write_transaction() as connection:
        if not connection.execute(delete(keys).filter_by(id=key_id)).rowcount:
            raise NotFoundError(NOT_FOUND_MESSAGE)
