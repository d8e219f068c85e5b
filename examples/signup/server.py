"""A sign-up form that warns of a likely duplicate as the visitor types.

Start `likewise serve --demo`, then in this folder `uvicorn server:app --port 8001`, and open localhost:8001.
The page asks this server and never Likewise, so that visitors get neither the API key nor other people's rows.
"""

import os
from pathlib import Path

import httpx
from fastapi import FastAPI
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

key = os.environ.get("LIKEWISE_API_KEY")
likewise = httpx.AsyncClient(
    base_url=os.environ.get("LIKEWISE_URL", "http://localhost:8000"),
    headers={"Authorization": f"Bearer {key}"} if key else {},
)
app = FastAPI()


class Visitor(BaseModel):
    name: str = Field(max_length=200)
    street: str = Field(max_length=200)


@app.get("/")
def form() -> FileResponse:
    return FileResponse(Path(__file__).with_name("form.html"))


@app.post("/check")
async def check(visitor: Visitor) -> dict[str, bool]:
    body = {"rows": [visitor.model_dump()], "on": ["name", "street"], "prefix": True}
    response = await likewise.post("/v1/indexes/customers/fuzzy-lookup", json=body)
    return {"known": response.raise_for_status().json()["results"][0]["decision"] != "no_match"}
