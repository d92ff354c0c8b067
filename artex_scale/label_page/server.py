"""The page's routes. All lie under a secret path, and answer only requests made for loopback."""

import json
import logging
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import shapely
from flask import Blueprint, Flask, Response, abort, jsonify, request, send_from_directory
from isal import igzip
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException
from xstatic.pkg import leaflet

from artex_scale.core.errors import EXPECTED, sentence
from artex_scale.core.window import Window
from artex_scale.label_page.document import UnavailableError
from artex_scale.label_page.session import Session
from artex_scale.label_page.views import COARSEST, Drawn, View
from artex_scale.report.html import render
from artex_scale.scores.tables import Json

log = logging.getLogger(__name__)

#: Any port will do, since an SSH tunnel may have another at its near end.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_MOST_VIEW_PIXELS = 5120 * 2880
_POLL_SECONDS = 0.5
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_FOLDERS = {
    "static": Path(str(files(__package__) / "static")),
    "report": Path(str(files("artex_scale.report") / "templates")),
    "leaflet": Path(leaflet.BASE_DIR),
}
_TYPES = {".js": "text/javascript", ".css": "text/css"}  # which Windows may have wrong


class _Feature(BaseModel):
    """A geometry is GeoJSON in a scene's columns and rows."""

    scene: int
    geometry: Json | None = None
    name: str | None = None

    @property
    def outline(self) -> shapely.Geometry | None:
        return self.geometry and shapely.from_geojson(json.dumps(self.geometry, allow_nan=False))


class _Class(BaseModel):
    name: str
    new_name: str | None = None
    colour: str = ""


def create_app(session: Session, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 16 << 20
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host", "")
        given = request.path.split("/")[1].encode()
        is_ours = request.headers.get("Origin") in (None, f"http://{host}")
        if not (_LOOPBACK.fullmatch(host) and is_ours):
            abort(403, "This page answers only itself, on 127.0.0.1 or localhost.")
        if not secrets.compare_digest(given, token.encode()):
            abort(403, "Open the whole address that `artex label` printed.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def refuse(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            text, status = error.description, error.code
        elif isinstance(error, EXPECTED):
            text, status = sentence(error), 503 if isinstance(error, UnavailableError) else 409
        elif isinstance(error, ValidationError | shapely.errors.GEOSException):
            text, status = "The request is malformed.", 400
        else:
            log.error("%s failed: %r", request.endpoint, error, exc_info=error)
            text, status = f"That failed ({error!r}): the terminal has the details.", 500
        return Response(text, status, mimetype="text/plain")

    return app


def _routes(session: Session) -> Blueprint:
    page, document = Blueprint("page", __name__), session.document

    def known(number: int) -> int:
        return number if 0 <= number < len(session.scenes) else abort(404, "No such scene.")

    def view_of(number: int) -> View:
        edges, (step, *_) = _numbers("window", 4), _numbers("step", 1)
        if step.bit_count() != 1 or not 0 < step <= COARSEST:
            abort(400, f"The step is a power of two up to {COARSEST}.")
        area = session.scenes[known(number)].area
        view = View.of(area, Window(*edges), step)
        if not (
            area.intersection(Window(*edges)).size and view.cells(area).size <= _MOST_VIEW_PIXELS
        ):
            abort(400, "The window is empty or too large.")
        return view

    def about(number: int, drawn: Drawn, model: Json) -> dict[str, str]:
        """A header that tells the page what it has been sent, and where that lies."""
        height, width = drawn.view.cells(session.scenes[number].area).shape
        place = asdict(drawn.view) | {"height": height, "width": width}
        return {"Artex-View": json.dumps(model | place | {"read": drawn.read, "true": drawn.true})}

    @page.get("/")
    def index() -> str:
        return render(__package__, "page.html", outline=session.outline())

    @page.get("/<any(static, report, leaflet):folder>/<name>")
    def asset(folder: str, name: str) -> Response:
        mimetype = _TYPES.get(Path(name).suffix) or abort(404)
        return send_from_directory(_FOLDERS[folder], name, mimetype=mimetype)

    @page.get("/scenes/<int:number>")
    def scene(number: int) -> Json:
        return session.scene(known(number))

    @page.get("/scenes/<int:number>/state")
    def state(number: int) -> Json:
        return session.state(known(number), request.args.get("after", -1, int), _POLL_SECONDS)

    def pixel() -> list[float]:
        return [request.args.get(name, 0.0, float) for name in ("row", "column")]

    def shown() -> int:
        return known(request.args.get("scene", 0, int))

    def edit(action: Callable[[], Json]) -> Json:
        """The page names each edit, so that it can send one again when no answer comes."""
        return session.edit(request.args.get("edit"), action)

    @page.get("/scenes/<int:number>/place")
    def place(number: int) -> Json:
        is_same = session.scenes[known(number)].grid == session.scenes[shown()].grid
        return {"isSameGrid": is_same, "place": session.same_place(number, shown(), *pixel())}

    @page.get("/frames/<int:index>/<any(earlier, later):direction>")
    def next_frame(index: int, direction: str) -> Response:
        return jsonify(session.next_frame(index, 1 if direction == "later" else -1, *pixel()))

    @page.get("/scenes/<int:number>/features")
    def features(number: int) -> Json:
        return session.features(known(number))

    @page.get("/scenes/<int:number>/problems")
    def problems(number: int) -> Json:
        return session.problems(known(number))

    @page.get("/scenes/<int:number>/backscatter")
    def backscatter(number: int) -> Response:
        view, bands = view_of(number), _numbers("bands", 1, 2, 3)
        if max(bands) >= len(session.scenes[number].bands):
            abort(404, "No such band.")
        despeckle = request.args.get("despeckle") != "false"
        drawn = session.views.backscatter(number, bands, view, despeckle=despeckle)
        return Response(drawn.content, mimetype="image/jpeg", headers=about(number, drawn, {}))

    @page.get("/scenes/<int:number>/map")
    def map_(number: int) -> Response:
        refine = request.args.get("refine") == "true"
        drawn, model = session.map(number, view_of(number), refine=refine)
        return Response(
            igzip.compress(drawn.content, 1),
            mimetype="application/octet-stream",
            headers=about(number, drawn, model) | {"Content-Encoding": "gzip"},
        )

    @page.get("/scenes/<int:number>/suggestions")
    def suggestions(number: int) -> Response:
        return jsonify(session.suggestions(known(number)))

    @page.get("/features/<key>")
    def where(key: str) -> Json:
        return session.where(key, shown())

    @page.post("/features")
    def add() -> Json:
        new = _Feature.model_validate_json(request.get_data())
        outline, name = new.outline, new.name
        if outline is None or not name or shapely.get_dimensions(outline) != 2:
            abort(400, "A new label is a polygon with a class.")
        return edit(lambda: {"key": document.add(known(new.scene), [(outline, name)])})

    @page.post("/start")
    def adopt() -> Json:
        return edit(lambda: session.adopt(shown()))

    @page.patch("/features/<key>")
    def update(key: str) -> Json:
        new = _Feature.model_validate_json(request.get_data())
        return edit(lambda: {"key": document.update(known(new.scene), key, new.outline, new.name)})

    @page.delete("/features/<key>")
    def delete(key: str) -> Json:
        return edit(lambda: {"key": document.delete(key)})

    @page.post("/classes")
    def name_class() -> Json:
        entry = _Class.model_validate_json(request.get_data())
        if (new_name := entry.new_name) is None:
            return edit(lambda: {"renamed": document.add_class(entry.name)})
        return edit(lambda: {"renamed": document.change_class(entry.name, new_name, entry.colour)})

    @page.post("/<any(undo, redo):direction>")
    def revert(direction: str) -> Json:
        return edit(lambda: session.revert(shown(), redo=direction == "redo"))

    @page.post("/model")
    def save() -> Json:
        session.save()
        return {}

    return page


def _numbers(name: str, *counts: int) -> tuple[int, ...]:
    parts = request.args.get(name, "").split(",")
    if len(parts) not in counts or not all(re.fullmatch("[0-9]{1,9}", part) for part in parts):
        abort(400, f"The {name} is malformed.")
    return tuple(map(int, parts))
