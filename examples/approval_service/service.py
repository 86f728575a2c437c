"""Starts runs, streams them to a browser and passes on decisions: `uvicorn service:app`.

It keeps nothing, so it can be restarted at any moment, and any copy of it can serve any run.
"""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.sse import EventSourceResponse
from fastapi.staticfiles import StaticFiles
from temporalio.client import Client
from temporalio.envconfig import ClientConfig

import helikon_temporal as helikon


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    settings = ClientConfig.load_client_connect_config()
    settings.setdefault("target_host", "localhost:7233")
    yield {"runner": helikon.TemporalRunner(await Client.connect(**settings))}


app = FastAPI(lifespan=lifespan)
# Nobody signs in here, so it answers this machine only.
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1"])


def run_id(ticket: UUID) -> str:
    """A browser names a ticket and never a run, so it cannot reach the namespace's other runs."""
    return f"ticket-{ticket}"


def attached(request: Request, ticket: UUID) -> helikon.RunHandle:
    runner: helikon.TemporalRunner = request.state.runner
    return runner.attach(run_id(ticket))


Handle = Annotated[helikon.RunHandle, Depends(attached)]


@app.put("/tickets/{ticket}", status_code=204)
async def start(
    request: Request, ticket: UUID, message: Annotated[str, Body(embed=True, min_length=1, max_length=2000)]
) -> None:
    """The browser picks the ticket, so sending the request again starts no second run."""
    config = helikon.RunConfig(stream=True)
    try:
        await request.state.runner.start("support", message, run_id=run_id(ticket), config=config)
    except helikon.RunIdConflict:
        raise HTTPException(409, "This ticket has another message") from None


@app.put("/tickets/{ticket}/approvals/{approval_id}", status_code=204)
async def decide(handle: Handle, approval_id: str, approved: Annotated[bool, Body(embed=True)]) -> None:
    try:
        if approved:
            await handle.approve(approval_id, by="browser")
        else:
            await handle.deny(approval_id, "The reviewer said no.", by="browser")
    except helikon.RunNotFound:
        raise HTTPException(404, "There is no such ticket") from None
    except helikon.ApprovalError as error:
        raise HTTPException(409, str(error)) from None


@app.get("/tickets/{ticket}/events", response_class=EventSourceResponse)
async def events(handle: Handle) -> AsyncIterator[dict[str, Any]]:
    """Always from the start, so a page that reconnects has nothing to remember."""
    try:
        async with aclosing(handle.events()) as happening:
            async for event in happening:
                if update := for_the_page(event):
                    yield update
    except helikon.RunNotFound:
        yield {"type": "ended", "text": "There is no such ticket"}


def for_the_page(event: helikon.Event) -> dict[str, Any] | None:
    turn = "/".join([*event.path, str(event.turn)])
    match event:
        case helikon.RunStarted(path=()):
            return {"type": "started", "text": event.input[-1].text}
        case helikon.TextDelta():
            return {"type": "wrote", "turn": turn, "text": event.text}
        case helikon.TextDiscarded():
            return {"type": "discarded", "turn": turn}
        case helikon.ApprovalRequested(approval=approval):
            # As text: JavaScript would round a large number, and show another call than the one to be made.
            call = f"{approval.tool} {json.dumps(approval.arguments, indent=2, ensure_ascii=False)}"
            return {"type": "asked", "id": approval.id, "text": call}
        case helikon.ApprovalDecided():
            verdict = "Approved" if event.approved else "Denied"
            return {"type": "decided", "id": event.approval.id, "text": f"{verdict} by {event.by}"}
        case helikon.RunCompleted():
            return {"type": "ended", "text": "Done"}
        case helikon.RunFailed():
            return {"type": "ended", "text": f"Failed: {type(event.error).__name__}"}
    return None


app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
