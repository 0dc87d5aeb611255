"""The routes that tell how the server is doing. They need no key."""

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from ..models.loaded import LoadedModel
from ..web.dialect import gateway_of
from ..web.errors import probe_readiness
from ..web.openapi import error_responses
from .gauges import render_metrics

router = APIRouter(tags=["health"], responses=error_responses())


class Slots(BaseModel):
    total: int
    used: int = Field(description="With reservations.")


class Worker(BaseModel):
    model: str
    device: str
    pid: int | None = Field(description="`null` between a worker's end and its replacement's start.")
    state: str = Field(description="`loading`, `serving`, `retiring` or `restarting`.")
    slots: Slots
    restarts: int
    path: str | None = Field(description="How the model runs. `null` until the worker has loaded it.")
    degraded: str | None = Field(description="Why the tuned path is not in use, or else `null`.")


class Status(BaseModel):
    slots: Slots
    capacity: int
    queued: int
    sockets: int
    draining: bool
    workers: list[Worker]


@router.get("/healthz")
async def healthz(request: Request) -> dict[str, bool]:
    """Fails from when the default model's ticks stop until a new worker has taken over."""
    if (model := gateway_of(request).models.default) and not model.is_serving:
        raise HTTPException(503, "the engine has stopped ticking")
    return {"alive": True}


@router.get("/readyz")
async def readyz(request: Request) -> dict[str, bool]:
    """Succeeds while the default model is warm and the server is not shutting down."""
    probe_readiness(request)
    return {"ready": True}


@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """`/readyz`, as the clients of OpenAI-compatible servers expect it."""
    probe_readiness(request)
    return {"status": "healthy"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus(request: Request) -> Response:
    return Response(render_metrics(gateway_of(request)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/status")
async def status(request: Request) -> Status:
    gateway = gateway_of(request)
    models, running = gateway.models, gateway.models.running
    current = models.current.values()

    def workers(model: LoadedModel) -> list[Worker]:
        state = "serving" if model in current else "retiring"
        return [
            Worker(
                model=model.name,
                device=worker.request.config.device,
                pid=worker.pid,
                state="loading" if model not in running else state if worker.engine else "restarting",
                slots=Slots(total=worker.slots, used=len(worker.running)),
                restarts=worker.restarts,
                path=worker.info.path if worker.info else None,
                degraded=worker.info.degraded if worker.info else None,
            )
            for worker in model.workers
        ]

    return Status(
        slots=Slots(
            total=sum(model.allocator.slots for model in running),
            used=sum(model.allocator.used for model in running),
        ),
        capacity=sum(model.capacity for model in current),
        queued=sum(len(model.allocator.queue) for model in running),
        sockets=gateway.sockets,
        draining=gateway.drain.started.is_set(),
        workers=[worker for model in (*running, *models.loading) for worker in workers(model)],
    )
