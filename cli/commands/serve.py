"""`voxtick serve` and `voxtick worker`"""

import ipaddress
import logging
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import typer

from ...common import logs
from ...common.errors import SetupError
from ...engine.models.registry import FAMILIES
from ..options.serve import ServeOptions
from ..options.setup import Setup
from ..options.shared import voice_folders

logger = logging.getLogger(__name__)


def takes_serve_options(command: Callable[..., None]) -> Callable[..., None]:
    """typer finds a command's options in its function's signature and annotations."""
    context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [context, *ServeOptions.parameters()]
    command.__dict__["__signature__"] = Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def given_options(context: typer.Context, values: dict[str, Any]) -> dict[str, Any]:
    """Those from the command line or from a variable, even if they equal their defaults."""
    sources = {name: context.get_parameter_source(name) for name in values}
    given = {name: values[name] for name, source in sources.items() if source and source.name != "DEFAULT"}
    given.pop("voices", None)
    return given | ({"voices": voices} if (voices := voice_folders(values["voices"])) else {})


@takes_serve_options
def serve(context: typer.Context, **values: Any) -> None:
    """Serve speech over websockets and HTTP."""
    from ...common import event_loop
    from ...gateway.api.registry import DIALECTS
    from ...gateway.web import server  # FastAPI takes half a second to import.

    setup = Setup(given_options(context, values))
    options = setup.options
    logs.configure(
        options.log_format, "error" if options.silent else options.log_level.replace("trace", "debug")
    )
    is_worker = context.info_name == "worker"
    if is_worker and options.config is None:
        raise SetupError("voxtick worker needs --config, with a TOML file of moshi-server's")
    models, settings = setup.resolve()

    host = options.host or ("0.0.0.0" if is_worker and settings.api_keys else "127.0.0.1")
    with server.listen(host, options.port) as listener:
        address, port = listener.getsockname()[:2]
        if not (settings.api_keys or options.no_auth or ipaddress.ip_address(address).is_loopback):
            raise SetupError(
                f"{host} is open to other machines: pass --api-key, or --no-auth to serve anyone"
            )
        place = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

        def ready(slots: int) -> None:
            logger.info("Ready: ws://%s with %d slots. Try it at http://%s/", place, slots, place)

        event_loop.run(server.serve(listener, models, settings, FAMILIES, DIALECTS, ready))
