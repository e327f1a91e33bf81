"""Long calls as jobs: run here in threads, and visible to every server on the workspace through its records."""

import contextlib
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from filelock import FileLock, Timeout

from fastcore.errors import CodedError, LimitExceeded, NotFound
from fastcore.progress import Progress
from fastcore.records import Records
from fastcore.times import iso_time
from mcp_app.workspace.encoding import to_json
from mcp_app.workspace.settings import Settings

_TICK_SECONDS = 0.5
_INTERRUPTED = "Its server stopped. Repeat the call: a search or a download goes on from what it had saved."

Waker = Callable[[], object]


class Answer(Protocol):
    @property
    def envelope(self) -> dict[str, Any]: ...


@dataclass(eq=False)
class Job:
    tool: str
    call_key: str
    cutoff_ms: int | None
    id: str = field(default_factory=lambda: f"job_{secrets.token_hex(6)}")
    progress: Progress = field(default_factory=Progress)
    created: float = field(default_factory=time.time)
    finished: threading.Event = field(default_factory=threading.Event)
    wakers: set[Waker] = field(default_factory=set)  # one for each call that waits
    answer: Answer | None = None
    saved: bool = False  # quick calls never touch the records
    detached: bool = False  # its id was handed out, so it outlives the calls that wait for it

    def describe_progress(self) -> dict[str, Any]:
        progress, eta = self.progress, self.progress.eta_seconds
        return {"progress": round(progress.share, 4), "stage": progress.status, "eta_seconds": eta and round(eta, 1)}


class Jobs:
    def __init__(self, records: Records, settings: Callable[[], Settings], permits: Callable[[str], bool]) -> None:
        self._permits = permits
        self._settings = settings
        self._records = records
        self._running: dict[str, Job] = {}
        self._unsaved: set[Job] = set()  # ended, though the records still say that they run
        self._lock = threading.RLock()
        self._closing = threading.Event()
        # The system frees this lock when the process dies, which is how others know that its jobs were interrupted.
        self._owner = secrets.token_hex(8)
        self._alive = self._owner_lock(self._owner)
        threading.Thread(target=self._publish_forever, name="jobs", daemon=True).start()

    def start(self, tool: str, call_key: str, work: Callable[[Progress], Answer], wake: Waker) -> Job | str:
        """Start ``work``, or join the running job with the same key: a ``Job`` here, an id on another server.

        A ``Job`` calls ``wake`` when it ends, unless the caller has left.
        """
        with self._lock:
            for job in self._running.values():
                if job.call_key == call_key and not job.progress.cancelled:
                    job.wakers.add(wake)
                    return job
            same = "status = 'running' AND call_key = ? AND NOT cancel_wanted AND owner != ?"
            for row in self._records.read(f"SELECT id, owner FROM jobs WHERE {same}", (call_key, self._owner)):
                if self._is_alive(row["owner"]):
                    return row["id"]
            if len(self._running) >= (most := self._settings().limits.max_running_jobs):
                raise LimitExceeded(f"{most} jobs are running (max_running_jobs). Wait for one, or use job_cancel.")
            job = Job(tool, call_key, self._settings().cutoff_ms, wakers={wake})
            self._running[job.id] = job
        threading.Thread(target=self._run, args=(job, work), name=job.id, daemon=True).start()
        return job

    def leave(self, job: Job, wake: Waker) -> None:
        """Stop waiting. A job that nobody waits for, or can ask about, is cancelled."""
        with self._lock:
            job.wakers.discard(wake)
            if not (job.wakers or job.detached or job.finished.is_set()):
                job.progress.cancel()

    def detach(self, job: Job) -> dict[str, Any]:
        """Make a job known to every server, and describe it."""
        job.detached = True
        self._save(job)
        return self.describe(job.id)

    def describe(self, job_id: str) -> dict[str, Any]:
        rows = self._select("id = ?", job_id)
        if not rows:
            raise NotFound(f"There is no job '{job_id}'. `status` lists recent jobs, and results_list their results.")
        if not self._permits(tool := rows[0]["tool"]):
            message = f"That job needs the permission '{tool}', which only the operator can give."
            raise CodedError("permission_denied", message, permission=tool)
        return self._describe(rows[0], with_result=True)

    def recent(self, count: int) -> list[dict[str, Any]]:
        rows = self._select("true ORDER BY status = 'running' DESC, created_ms DESC LIMIT ?", count)
        return [self._describe(row, with_result=False) for row in rows if self._permits(row["tool"])]

    def cancel(self, job_id: str) -> None:
        self.describe(job_id)
        if job := self._running.get(job_id):
            job.progress.cancel()
        else:
            with self._records.write() as db:
                db.execute("UPDATE jobs SET cancel_wanted = 1 WHERE id = ?", (job_id,))

    def prune(self, before_ms: int) -> None:
        with self._records.write() as db:
            for row in db.execute("SELECT id, owner, status FROM jobs WHERE created_ms < ?", (before_ms,)).fetchall():
                if row["status"] != "running" or not self._is_alive(row["owner"]):
                    db.execute("DELETE FROM jobs WHERE id = ?", (row["id"],))

    def stop(self) -> None:
        self._closing.set()
        jobs = list(self._running.values())
        for job in jobs:
            job.progress.cancel()
        deadline = time.monotonic() + 3
        for job in jobs:
            job.finished.wait(max(0.0, deadline - time.monotonic()))
        self._alive.release(force=True)

    def _run(self, job: Job, work: Callable[[Progress], Answer]) -> None:
        job.answer = work(job.progress)
        if job.saved and not self._save_if_possible(job):
            self._unsaved.add(job)
        with self._lock:
            del self._running[job.id]
        job.finished.set()
        for wake in list(job.wakers):
            with contextlib.suppress(RuntimeError):  # that caller's event loop has closed
                wake()
        if job.detached and not self._closing.is_set() and self._settings().notify_url:
            from mcp_app.workspace.notify import notify

            status = self._status_of(job)
            result_id = (job.answer.envelope["data"] or {}).get("result_id")
            text = f"{job.tool} {status} ({result_id or job.id})"
            notify(self._settings(), text, job_id=job.id, tool=job.tool, status=status, result_id=result_id)

    def _status_of(self, job: Job) -> str:
        if job.answer is None:
            return "running"
        if job.answer.envelope["ok"] and job.answer.envelope["data"].get("stopped") != "cancelled":
            return "done"
        if job.progress.cancelled:
            return "interrupted" if self._closing.is_set() else "cancelled"
        return "failed"

    def _save(self, job: Job) -> None:
        job.saved = True
        with self._records.write() as db:
            if not self._alive.is_locked:
                self._alive.acquire()
            status = self._status_of(job)
            envelope = job.answer and job.answer.envelope  # a cancelled search may answer with what it had
            result = to_json(envelope) if envelope and (envelope["ok"] or status == "failed") else None
            progress = to_json(job.describe_progress())
            created_ms = int(job.created * 1000)
            db.execute(
                "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?) ON CONFLICT (id) DO UPDATE"
                " SET status = excluded.status, progress = excluded.progress, result = excluded.result",
                (job.id, job.tool, job.call_key, self._owner, status, progress, result, job.cutoff_ms, created_ms),
            )

    def _save_if_possible(self, job: Job) -> bool:
        try:
            self._save(job)
        except (sqlite3.Error, OSError):  # on a full disk, those who wait still get their answer
            return False
        return True

    def _publish_forever(self) -> None:
        while not self._closing.wait(_TICK_SECONDS):
            for job in filter(self._save_if_possible, list(self._unsaved)):
                self._unsaved.discard(job)
            for job in list(self._running.values()):
                if time.time() - job.created > 1 or job.saved:
                    self._save_if_possible(job)
                    with contextlib.suppress(sqlite3.Error):
                        if self._records.read("SELECT 1 FROM jobs WHERE id = ? AND cancel_wanted", (job.id,)):
                            job.progress.cancel()

    def _select(self, condition: str, value: Any) -> list[sqlite3.Row]:
        # A job that ran before the holdout was sealed may have seen what is now hidden.
        cutoff = self._settings().cutoff_ms
        sql = f"SELECT * FROM jobs WHERE (? IS NULL OR cutoff_ms <= ?) AND {condition}"
        return self._records.read(sql, (cutoff, cutoff, value))

    def _describe(self, row: sqlite3.Row, with_result: bool) -> dict[str, Any]:
        job = self._running.get(row["id"])
        if row["status"] == "running" and not job:
            alive = row["owner"] != self._owner and self._is_alive(row["owner"])
            row = self._records.read("SELECT * FROM jobs WHERE id = ?", (row["id"],))[0]  # it may just have ended
            status = "interrupted" if row["status"] == "running" and not alive else row["status"]
        else:
            status = row["status"]
        described = {"job_id": row["id"], "tool": row["tool"], "status": status, "started": iso_time(row["created_ms"])}
        if status == "running":
            described |= job.describe_progress() if job else json.loads(row["progress"])
        if status == "interrupted":
            described["next_step"] = _INTERRUPTED
        if with_result:
            described["result"] = json.loads(row["result"]) if row["result"] else None
        return described

    def _owner_lock(self, owner: str) -> FileLock:
        return FileLock(self._records.path.parent / "servers" / f"{owner}.lock", thread_local=False)

    def _is_alive(self, owner: str) -> bool:
        if owner == self._owner:
            return True
        try:
            with self._owner_lock(owner).acquire(timeout=0.02, poll_interval=0.005):  # another may be looking too
                return False
        except Timeout:
            return True
