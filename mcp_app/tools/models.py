"""The requests and results of the tools that speak of the server itself."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.results.models import Overview
from mcp_app.workspace.models import Arguments, Data, Result


class JobArguments(Arguments):
    job_id: str = Field(max_length=64, description="From a long call's answer, or from status")
    wait_seconds: float = Field(45, ge=0, le=3600, description="How long to wait for the job to end; 0 only looks")


class JobState(Result):
    job_id: str
    tool: str
    status: Literal["running", "done", "failed", "cancelled", "interrupted"]
    started: str
    progress: float = 0.0
    stage: str = ""
    eta_seconds: float | None = None
    next_step: str = ""
    result: dict[str, Any] | None = None  # the tool's own envelope


class Names(Data):
    count: int
    first: list[str]


class Cached(Data):
    series: Names | None
    strategies: Names | None
    results: int | None


class Status(Result):
    """A part that could not be read is None, and ``warnings`` says why."""

    versions: dict[str, str] | None
    workspace: str
    cpu_cores: int
    isolation: dict[str, Any] | None
    holdout_start: str | None
    cached: Cached
    research: Overview | None  # also None without the permission for results_list
    jobs: list[JobState] | None
    next_step: str


class Config(Result, extra="allow"):
    """It has a field for every section of the settings."""

    config_file: str
    jesse: dict[str, Any]
    limits: dict[str, Any]
    safety: dict[str, Any]
    permissions: list[str] | None
    desks: dict[str, Any]
