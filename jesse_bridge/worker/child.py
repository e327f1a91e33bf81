"""The life of one fork: shed everything inherited, be confined, read one task, answer it, exit."""

import importlib
import os
import signal
import sys
from typing import Any, NoReturn

from fastcore._system import sandbox
from fastcore.checks import Floats
from fastcore.errors import CodedError
from jesse_bridge.execution import wire
from jesse_bridge.worker import loading
from jesse_bridge.worker.failures import OutOfTime, explain
from jesse_bridge.worker.transcript import TRANSCRIPT

_CHANNEL = 3


def serve(channel: int, read_paths: list[str], memory_bytes: int, allow_weak: bool) -> NoReturn:
    zygote = os.getppid()
    os.setsid()
    os.dup2(channel, _CHANNEL)
    os.dup2(1, 2)  # the zygote's stdin and stdout are the null device already
    os.closerange(_CHANNEL + 1, max(map(int, os.listdir("/dev/fd"))) + 1)
    sys.stdout = sys.stderr = TRANSCRIPT
    try:
        sandbox.confine(read_paths, memory_bytes, allow_weak=allow_weak, die_with_parent=True)
        if os.getppid() != zygote:  # it died before the parent-death signal was armed
            os._exit(1)
        _send(wire.encode({"payload": {}}, {}))
        answer = _answer(*wire.decode(_fill, trusted=True))
    except BaseException as error:
        failure = error if isinstance(error, CodedError) else explain(error)
        answer = wire.encode({"code": failure.code, "message": failure.message, "detail": failure.detail}, {})
    _send(answer)
    os._exit(0)


def _answer(request: dict[str, Any], arrays: dict[str, Floats]) -> list[memoryview]:
    def stop(*_: object) -> NoReturn:
        raise OutOfTime(request["timeout"])

    loading.allow_imports(request["allowed_imports"])
    handler = importlib.import_module(f"jesse_bridge.worker.tasks.{request['handler']}")
    # A courtesy that finds the slow line. The server kills a child that ignores it.
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, request["timeout"])
    try:
        payload, arrays = handler.run(request["payload"], arrays)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return wire.encode({"payload": payload}, arrays)


def _fill(buffer: memoryview) -> None:
    while buffer:
        count = os.readv(_CHANNEL, [buffer])
        if not count:
            os._exit(0)
        buffer = buffer[count:]


def _send(buffers: list[memoryview]) -> None:
    for buffer in buffers:
        while buffer:
            buffer = buffer[os.write(_CHANNEL, buffer) :]
