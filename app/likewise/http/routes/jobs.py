"""Calls that run in the background."""

from typing import Any

from msgspec import Struct
from starlette.responses import Response

from likewise.http.call import Call
from likewise.http.deferred import JobStatus, result_of
from likewise.http.endpoint import Endpoint
from likewise.jobs.answer_store import Answer
from likewise.jobs.records import Job, no_such_job
from likewise.options import NoOptions
from likewise.service.service import Service


class JobList(Struct):
    jobs: list[JobStatus]


async def _named(call: Call[NoOptions], service: Service) -> tuple[Job, float]:
    """To others than its creator and the operators, it is as if it did not exist."""
    who, (job, progress) = call.head.who, await service.jobs.get(call.head.names["job"])
    if job.owner != who.id and not who.is_operator:
        raise no_such_job()
    return job, progress


async def list_jobs(call: Call[NoOptions], service: Service) -> Answer:
    """List the jobs, the oldest first"""
    who = call.head.who
    listed = await service.jobs.all(None if who.is_operator else who.id)
    return call.reply.json(JobList([JobStatus.of(*job) for job in listed]))


async def get_job(call: Call[NoOptions], service: Service) -> Answer:
    """Get a job's state and progress"""
    return call.reply.json(JobStatus.of(*await _named(call, service)))


async def get_job_result(call: Call[NoOptions], service: Service) -> Response:
    """Get a job's answer

    It is what the call itself would have answered, in the format that the call asked for, or its error.
    """
    job, _ = await _named(call, service)
    return await result_of(job, call.head, service)


async def delete_job(call: Call[NoOptions], service: Service) -> None:
    """Cancel and remove a job

    Answers when its work has stopped. A write that has begun is finished first.
    """
    job, _ = await _named(call, service)
    await service.jobs.delete(job.id)


_PATH = "/v1/jobs/{job}"
_EXAMPLE = {
    "id": "3f9c0e1b6a7d4c52b8e4d1a09c7f6e25",
    "call": "POST /v1/compare",
    "state": "done",
    "progress": 1.0,
    "created_at": "2026-01-31T02:00:00Z",
    "finished_at": "2026-01-31T02:00:01Z",
    "error": None,
}

ENDPOINTS = (
    Endpoint("GET", "/v1/jobs", list_jobs, answer=JobList, answer_example={"jobs": [_EXAMPLE]}),
    Endpoint("GET", _PATH, get_job, answer=JobStatus, answer_example=_EXAMPLE, errors=(404,)),
    Endpoint(
        "GET",
        f"{_PATH}/result",
        get_job_result,
        answer=dict[str, Any],
        flat=True,
        answer_example={"results": [0.9611]},
        errors=(404, 409),
    ),
    Endpoint("DELETE", _PATH, delete_job, errors=(404,)),
)
