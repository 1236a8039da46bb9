"""Serving the console's and the API reference's files, which need no key."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

STATIC_DIRECTORY = Path(__file__).with_name("static")

SAME_ORIGIN_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# The browser then refuses to parse any string as markup. Swagger UI needs to, for descriptions.
TRUSTED_TYPES_POLICY = "require-trusted-types-for 'script'; trusted-types 'none'"
HEADERS = {
    "Content-Security-Policy": f"{SAME_ORIGIN_POLICY}; {TRUSTED_TYPES_POLICY}",
    "X-Content-Type-Options": "nosniff",
    # Checked by ETag on each use, so that an upgrade never leaves a mix of old and new modules.
    "Cache-Control": "no-cache",
}


class _ConsoleStaticFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


def add_console_routes(app: FastAPI) -> None:
    app.add_route("/", _get_console_page, include_in_schema=False)
    app.add_route("/docs", _get_reference_page, include_in_schema=False)
    # In a checkout the example is a link to examples/.
    app.mount("/console", _ConsoleStaticFiles(directory=STATIC_DIRECTORY, follow_symlink=True))


async def _get_console_page(_: Request) -> Response:
    return FileResponse(STATIC_DIRECTORY / "index.html", headers=HEADERS)


async def _get_reference_page(_: Request) -> Response:
    headers = HEADERS | {"Content-Security-Policy": SAME_ORIGIN_POLICY}
    return FileResponse(STATIC_DIRECTORY / "reference" / "index.html", headers=headers)
