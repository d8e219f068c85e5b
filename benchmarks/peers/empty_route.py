"""A FastAPI route that does nothing: the least that one request can cost. It gets the same bodies as Likewise."""

from pathlib import Path

from fastapi import FastAPI, Response

from benchmarks import figures
from benchmarks.figures import Figures
from benchmarks.likewise import one_row_bodies
from benchmarks.server import serve
from benchmarks.workload import Workload

api = FastAPI()


@api.post("/")
@api.get("/readyz")
async def nothing() -> Response:
    return Response(b"{}", media_type="application/json")


def measure(workload: Workload, scratch: Path) -> Figures:
    with serve("uvicorn", f"{__name__}:api", "--no-access-log") as server:
        return {figures.LATENCY: server.median_microseconds("/", one_row_bodies(workload))}
