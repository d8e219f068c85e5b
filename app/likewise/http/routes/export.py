"""An index as a file."""

from starlette.requests import Request
from starlette.responses import Response

from likewise.http.endpoint import Endpoint
from likewise.http.request import refuse_options
from likewise.limits.claims import need
from likewise.matching.saved_index import MEDIA_TYPE, write_saved
from likewise.responses.streamed import Pieces
from likewise.service.service import Service


async def export_index(request: Request, service: Service) -> Response:
    """Save an index for lookups on Spark

    One file with the definition, all current rows and the decisions. An index with a source first catches up with it.
    """
    refuse_options(request)
    entry = await service.sources.fresh_async(request.path_params["name"])

    def work() -> Response:
        # The rows are gathered, and then written.
        cells = [segment.table.cells for segment in entry.index.segments]
        need("answer", 2 * sum(each.data.nbytes + each.offsets.nbytes for each in cells))
        decisions = service.catalog.decisions.listed(entry.record).values()
        return Pieces([write_saved(entry.index, entry.record.definition, decisions)], MEDIA_TYPE)

    return await service.read(work, large=True)


ENDPOINTS = (Endpoint("GET", "/v1/indexes/{name}/export", export_index, download=MEDIA_TYPE, errors=(404, 503)),)
