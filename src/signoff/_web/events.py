"""Live updates as server-sent events. They are read from the journal, so a client can resume at any event."""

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

_BATCH, _POLL_SECONDS, _KEEPALIVE_SECONDS = 500, 0.3, 15


class _Feed:
    def __init__(self, project: Project, after: int | None) -> None:
        self.project, self._state, self._last_sent = project, ("", False), time.monotonic()
        newest = sum(event.seq for event in project.log(last=1))
        self._after = newest if after is None else min(after, newest)

    def news(self) -> str:
        """Returns the new events, and the progress if it changed or a keep-alive is due, as stream text."""
        events, progress = self.project.log(after=self._after, first=_BATCH), self.project.progress()
        self._after = events[-1].seq if events else self._after
        text = "".join(
            f"id: {event.seq}\nevent: event\ndata: {event.model_dump_json()}\n\n" for event in events
        )
        state = progress.model_dump_json() if progress else "null"
        is_alive = self.project.is_running()
        if (state, is_alive) != self._state or time.monotonic() - self._last_sent > _KEEPALIVE_SECONDS:
            self._state, self._last_sent = (state, is_alive), time.monotonic()
            text += f"id: {self._after}\nevent: progress\ndata: {state}\n\n"
        return text


async def _stream(context: RequestContext, after: int | None) -> AsyncIterator[str]:
    thread = ThreadPoolExecutor(1)
    opened = thread.submit(lambda: _Feed(context.project(), after))
    try:
        yield "retry: 1000\n\n"
        while not context.app_state.closing():
            if news := await asyncio.wrap_future(thread.submit(lambda: opened.result().news())):
                yield news
            else:
                await asyncio.sleep(_POLL_SECONDS)
    finally:
        thread.submit(lambda: opened.result().project.close())
        thread.shutdown(wait=False)


@router.get("/events", response_class=StreamingResponse)
def events(
    context: CurrentRequest,
    after: Position | None = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> StreamingResponse:
    """Each new `Event` as `event`, and as `progress` the live run's `Progress`, or null.

    It begins after `Last-Event-ID` or `after`, or else now.
    """
    with context.project() as project:
        project.log(last=1)  # Raises any error before the stream begins.
    start = after if last_event_id is None else last_event_id
    return StreamingResponse(_stream(context, start), media_type="text/event-stream")
