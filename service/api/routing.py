"""Routes that declare their required scope, and reject unknown query parameters."""

from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders

from service.api.bodies import read_body
from service.core.callers import current_caller
from service.core.schemas import reject_unknown_parameters
from service.core.settings import get_settings
from service.keys.cache import Scope, api_key_cache

BEARER = HTTPBearer(auto_error=False, scheme_name="key", description="Needed once TREEVOTE_ADMIN_KEY is set.")


def require_scope(scope: Scope) -> params.Security:
    """Return an entry for a route's `dependencies`, which the API reference shows and `AuthorizedRoute` enforces."""
    return params.Security(BEARER, scopes=[scope])


def create_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=AuthorizedRoute)


def authorize(request: Request, scope: Scope) -> None:
    """Require a higher `scope` than the route's own, for an option such as `promote`."""
    api_key_cache.authorize(request.scope["authorization"], scope)


class AuthorizedRoute(APIRoute):
    """Checks the key before it reads the body. A declared body is strict JSON, whatever its Content-Type."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        scope = self._get_required_scope()
        parameters = [
            field.alias
            for field in get_flat_params(self.dependant)
            if not isinstance(field.field_info, params.Path | params.Header | params.Cookie)
        ]
        takes_json = self.body_field is not None and not isinstance(self.body_field.field_info, params.Form)

        async def handle_strictly(request: Request) -> Response:
            if scope != "public":
                current_caller.set(api_key_cache.authorize(request.scope["authorization"], scope))
            reject_unknown_parameters(request.query_params, parameters)
            if takes_json:
                body = await read_body(request, get_settings().max_json_bytes, "TREEVOTE_MAX_JSON_BYTES")
                request = _JsonRequest(request, body)
            return await handle(request)

        return handle_strictly

    def _get_required_scope(self) -> Any:
        for dependency in self.dependencies:
            if isinstance(dependency, params.Security) and dependency.scopes:
                return dependency.scopes[0]
        raise TypeError(f"{self.path} states no scope: add dependencies=[require_scope(...)]")


class _JsonRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._body = body

    async def json(self) -> Any:
        # The standard library's parser would let NaN, 1e999 and lone surrogates in.
        return orjson.loads(self._body)
