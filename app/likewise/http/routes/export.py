"""An index as a file."""

from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.jobs.answer_store import Answer
from likewise.limits.claims import need
from likewise.matching.saved_index import MEDIA_TYPE, write_saved
from likewise.options import NoOptions
from likewise.reviews.learner import learn
from likewise.service.service import Service


async def export_index(call: Call[NoOptions], service: Service) -> Answer:
    """Save an index for lookups on Spark or in Python

    One file with the definition, all current rows and the decisions. An index with a source first catches up with it.
    """
    entry = await service.sources.fresh_async(call.name)

    def work() -> Answer:
        # The file learns from its decisions when it is opened, and the service is not to lag behind it.
        learn(service.catalog, call.name)
        # The rows are gathered, and then written.
        cells = [segment.table.cells for segment in entry.index.segments]
        need("answer", 2 * sum(each.data.nbytes + each.offsets.nbytes for each in cells))
        decisions = service.catalog.decisions.listed(entry.record).whole().values()
        return Answer({"content-type": MEDIA_TYPE}, [write_saved(entry.index, entry.record.definition, decisions)])

    return await call.read(work, large=True)


ENDPOINTS = (Endpoint("GET", "/v1/indexes/{name}/export", export_index, download=MEDIA_TYPE, errors=(404, 503)),)
