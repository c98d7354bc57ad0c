"""The application, with its API and the API's documentation."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi_offline import FastAPIOffline

from quantfront.api.errors import handle_errors
from quantfront.api.guard import RequestGuard
from quantfront.api.routes import router
from quantfront.services.workspace import Workspace


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPIOffline(
        title="Quantfront",
        version=version("quantfront"),
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.workspace = workspace
    app.include_router(router)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(RequestGuard)
    handle_errors(app)
    return app
