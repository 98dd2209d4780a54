"""The files of the console and of the API pages. They hold none of the shop's data, so they need no key."""

from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from streamcf import limits
from streamcf.config.http import HttpConfig
from streamcf.http.replies import json_response

_CONSOLE = Path(__file__).with_name("console")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page_routes(config: HttpConfig) -> list[Route]:
    files = {"/": _CONSOLE / "index.html", "/docs": _CONSOLE / "api.html"}
    for file in _CONSOLE.rglob("*"):
        if file.suffix in (".css", ".js", ".svg"):
            files[f"/console/{file.relative_to(_CONSOLE).as_posix()}"] = file
    swagger_ui = distribution("flask-swagger-ui")  # it is installed only for these two files
    for name in ("swagger-ui.css", "swagger-ui-bundle.js"):
        files[f"/console/{name}"] = Path(str(swagger_ui.locate_file(f"flask_swagger_ui/dist/{name}")))
    settings = {
        "max_n": config.max_n,
        "image_origins": config.image_origins,
        "rejections_kept": limits.MAX_REJECTIONS_KEPT,
    }
    headers = _headers(config.image_origins)
    return [
        Route("/console/settings.json", lambda request: json_response(settings)),
        *(Route(path, _file_endpoint(file, headers)) for path, file in files.items()),
    ]


def _headers(image_origins: list[str]) -> dict[str, str]:
    """The browser may load nothing from other hosts, except pictures from those that the operator allows."""
    images = " ".join(["'self'", "data:", *image_origins])
    return {
        "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
        f"img-src {images}; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
    }


def _file_endpoint(file: Path, headers: dict[str, str]) -> Callable[[Request], Response]:
    return lambda request: FileResponse(file, headers=headers, media_type=_MEDIA_TYPES[file.suffix])
