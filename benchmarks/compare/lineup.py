"""Who is compared, on what, and what we aim for."""

from dataclasses import dataclass, replace

from benchmarks.rig.report import Target


@dataclass(frozen=True, kw_only=True)
class Contestant:
    module: str
    imports: str
    """The statement whose time is "importing the library"."""
    requirement: str | None = None
    """What to install in an environment of its own."""
    workers: int = 1
    store: bool = False
    eager_activities: bool | None = None
    caller_in_worker: bool = False
    eager_start: bool = False


_OURS = Contestant(
    module="ours", imports="from helikon_temporal import LlmAgent, TemporalAgentWorker, TemporalRunner, tool"
)
_FLOOR = Contestant(module="floor", imports="import temporalio.client, temporalio.worker")
_PEERS = {
    "pydantic-ai": Contestant(
        module="pydantic_ai",
        imports="import pydantic_ai.durable_exec.temporal",
        requirement="pydantic-ai-slim[temporal]",
    ),
    "openai-agents": Contestant(
        module="openai_agents",
        imports="import agents, temporalio.openai_agents",
        requirement="temporalio-openai-agents",
    ),
    "langgraph": Contestant(
        module="langgraph",
        imports="import langgraph.graph, temporalio.langgraph",
        requirement="temporalio-langgraph",
    ),
}
_PEERS_WITH_STORE = {f"{name}+store": replace(peer, store=True) for name, peer in _PEERS.items()}
# Eager activities are a setting of the server. Eager start needs the caller to share the worker's client.
_EAGER = {
    "ours-no-eager": replace(_OURS, eager_activities=False),
    "ours-eager-activities": replace(_OURS, eager_activities=True),
    "ours-one-process": replace(_OURS, eager_activities=False, caller_in_worker=True),
    "ours-eager-start": replace(_OURS, eager_activities=False, caller_in_worker=True, eager_start=True),
    "floor-eager-activities": replace(_FLOOR, eager_activities=True),
}
CONTESTANTS = {
    "ours": _OURS,
    "floor": _FLOOR,
    "ours-3-workers": replace(_OURS, workers=3),
    **_PEERS,
    **_PEERS_WITH_STORE,
    **_EAGER,
}
GROUPS = {
    "floor": ("floor",),
    "ours": ("ours",),
    "ours-3-workers": ("ours-3-workers",),
    "peers": tuple(_PEERS),
    "stores": tuple(_PEERS_WITH_STORE),
    "eager": tuple(_EAGER),
}


@dataclass(frozen=True)
class Ratio:
    """A figure of the best of one group, over that of the best of another."""

    figure: str
    of: str
    over: str
    target: Target | None = None


_EVERYONE = ("ours", "floor", "peers")
_NEAR_THE_FLOOR = (Ratio("ms", "ours", "floor", Target("at most", 1.15)), Ratio("ms", "peers", "ours"))
IMPORT_RATIO = Ratio("ms", "ours", "floor", Target("at most", 1.5))


@dataclass(frozen=True, kw_only=True)
class Workload:
    title: str
    turns: int
    width: int = 1
    size: int = 2_000
    runs: int = 1
    """At the same time."""
    samples_per_repeat: int = 1
    """Short runs are noisier, and cheap to repeat."""
    groups: tuple[str, ...] = _EVERYONE
    ratios: tuple[Ratio, ...] = _NEAR_THE_FLOOR
    charted: bool = False


# A worker serves them all, so those whose memory matters come before the large outputs.
WORKLOADS = {
    "one-turn": Workload(
        title="One tool turn and an answer", turns=1, samples_per_repeat=4, groups=(*_EVERYONE, "eager")
    ),
    "20-turns": Workload(title="20 turns, 2 KB outputs", turns=20, groups=(*_EVERYONE, "eager")),
    "parallel": Workload(title="3 turns of 16 parallel tools", turns=3, width=16, samples_per_repeat=2),
    "concurrent": Workload(
        title="100 concurrent runs of 3 turns",
        turns=3,
        runs=100,
        ratios=(
            Ratio("worker CPU ms a run", "ours", "floor", Target("at most", 1.25)),
            Ratio("worker MB", "ours", "floor", Target("at most", 1.25)),
            Ratio("worker CPU ms a run", "peers", "ours"),
            Ratio("worker MB", "peers", "ours"),
        ),
    ),
    "15-turns": Workload(
        title="15 turns, 50 KB outputs",
        turns=15,
        size=50_000,
        groups=(*_EVERYONE, "stores"),
        ratios=(
            Ratio("ms", "peers", "ours", Target("at least", 2.3)),
            Ratio("ms", "stores", "ours"),
            Ratio("ms", "ours", "floor"),
        ),
    ),
    "38-turns": Workload(
        title="38 turns, 50 KB outputs",
        turns=38,
        size=50_000,
        groups=(*_EVERYONE, "stores", "ours-3-workers"),
        ratios=(
            Ratio("ms", "peers", "ours", Target("at least", 4)),
            Ratio("history KB", "peers", "ours", Target("at least", 18)),
            Ratio("ms", "ours-3-workers", "ours", Target("at most", 1.3)),
            Ratio("ms", "stores", "ours"),
            Ratio("history KB", "stores", "ours"),
            Ratio("ms", "ours", "floor"),
        ),
        charted=True,
    ),
}
