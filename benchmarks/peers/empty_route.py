"""A FastAPI route that does nothing: the least that one request can cost."""

from fastapi import FastAPI, Response

api = FastAPI()


@api.post("/")
@api.get("/readyz")
async def nothing() -> Response:
    return Response(b"{}", media_type="application/json")
