"""Live updates as server-sent events. The journal is their source, so a client can resume anywhere."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Header
from fastapi.responses import StreamingResponse

from signoff._api.project import Project
from signoff._web.pages import Position
from signoff._web.request import CurrentRequest, RequestContext

router = APIRouter(tags=["reading"])

_BATCH, _POLL_SECONDS, _QUIET_SECONDS = 500, 0.3, 15


class _Feed:
    def __init__(self, project: Project, after: int | None) -> None:
        self.project, self._state, self._spoke = project, ("", False), time.monotonic()
        newest = sum(event.seq for event in project.log(last=1))
        self._after = newest if after is None else min(after, newest)

    def news(self) -> str:
        events, progress = self.project.log(after=self._after, first=_BATCH), self.project.progress()
        self._after = events[-1].seq if events else self._after
        text = "".join(
            f"id: {event.seq}\nevent: event\ndata: {event.model_dump_json()}\n\n" for event in events
        )
        state = progress.model_dump_json() if progress else "null"
        is_alive = self.project.is_running()
        if (state, is_alive) != self._state or time.monotonic() - self._spoke > _QUIET_SECONDS:
            self._state, self._spoke = (state, is_alive), time.monotonic()
            text += f"id: {self._after}\nevent: progress\ndata: {state}\n\n"
        return text


async def _stream(visit: RequestContext, after: int | None) -> AsyncIterator[str]:
    thread = ThreadPoolExecutor(1)
    opened = thread.submit(lambda: _Feed(visit.project(), after))
    try:
        yield "retry: 1000\n\n"
        while not visit.site.closing():
            if news := await asyncio.wrap_future(thread.submit(lambda: opened.result().news())):
                yield news
            else:
                await asyncio.sleep(_POLL_SECONDS)
    finally:
        thread.submit(lambda: opened.result().project.close())
        thread.shutdown(wait=False)


@router.get("/events", response_class=StreamingResponse)
def events(
    here: CurrentRequest,
    after: Position | None = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> StreamingResponse:
    """Each new `Event` as `event`, and as `progress` the live run's `Progress`, or null.

    It begins after `Last-Event-ID` or `after`, or else now.
    """
    with here.project() as project:
        project.log(last=1)  # Any refusal must come before the stream begins.
    start = after if last_event_id is None else last_event_id
    return StreamingResponse(_stream(here, start), media_type="text/event-stream")
