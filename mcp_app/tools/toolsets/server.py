"""The server's own state, and its jobs."""

import time

from mcp_app.tools.call import Call
from mcp_app.tools.models import Config, JobArguments, JobState, Status
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments


@tool("server", read_only=True)
def status(call: Call, args: Arguments) -> Status:
    """Start here: versions, the workspace, how well strategy code is confined, what is cached, the state of the
    research (trials, verdicts, the best and newest results, the project's notes), recent jobs, and what to do next.
    It never fails: anything wrong is listed in `warnings`.
    """
    from mcp_app.tools.status import describe

    return describe(call.app)


@tool("server", read_only=True)
def get_config(call: Call, args: Arguments) -> Config:
    """Show the settings in force, with secrets hidden: defaults, limits, safety, permissions and desks.

    Only the operator can change them, in config_file. Call it when a tool answers limit_exceeded or permission_denied.
    """
    return Config(**call.app.settings.public(), config_file=str(call.app.config_file))


@tool("server", read_only=True)
def job_get(call: Call, args: JobArguments) -> JobState:
    """Wait for a long call that answered with a job_id, from any server on this workspace.

    `status` is running (with progress and eta_seconds of its current stage: call again), done or failed (`result` is
    the tool's own envelope), cancelled, or interrupted (its server stopped: repeat the original call).
    """
    jobs, deadline, pause = call.app.jobs, time.monotonic() + args.wait_seconds, 0.01
    while (job := jobs.describe(args.job_id))["status"] == "running" and time.monotonic() < deadline:
        call.progress.sleep(pause := min(2 * pause, 0.2))
    return JobState(**job)


@tool("server", read_only=False)
def job_cancel(call: Call, args: JobArguments) -> JobState:
    """Stop a running job and its workers, and answer as job_get does. Trials that it finished stay counted."""
    call.app.jobs.cancel(args.job_id)
    return job_get(call, args)
