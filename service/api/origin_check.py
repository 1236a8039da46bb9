"""Without an admin key, only local programs and the service's own web pages may send requests."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from service.core.errors import ForbiddenError

# A proxy that rewrites Host to its upstream address, as nginx does by default, is recognized only by these.
PROXY_HEADERS = frozenset(
    [b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"]
)
PROXY_ERROR_MESSAGE = (
    "The request came through a proxy (it has a Forwarded, Via, X-Forwarded-* or X-Real-IP header), and without "
    "a key the service accepts only direct local requests. Set TREEVOTE_ADMIN_KEY."
)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def validate_host_and_origin(host: bytes | None, origin: bytes | None) -> None:
    """Reject a Host that is not loopback, as in DNS rebinding, and a cross-origin request from a browser."""
    if host is not None and not is_loopback(_parse_host_name(host)):
        raise ForbiddenError(
            "Without a key the service accepts requests only at localhost. Set TREEVOTE_ADMIN_KEY to use another Host."
        )
    if origin is not None and origin.partition(b"://")[2] != host:
        raise ForbiddenError(
            "Without a key the service rejects pages of another Origin. Set TREEVOTE_ADMIN_KEY."
        )


def _parse_host_name(host: bytes) -> str:
    try:
        return urlsplit(f"//{host.decode('latin-1')}").hostname or ""
    except ValueError:
        return ""
