"""The process that runs one query. It is started by path, so that NumPy, Polars and Numba stay unloaded."""

import json
import os
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

# DuckDB sizes itself from these as it starts.
_MACHINE_FACTS = ("/sys/fs/cgroup", "/proc/self/cgroup", "/proc/meminfo", "/proc/sys/vm/overcommit_memory")


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    from fastcore._query_reads import prices_read
    from fastcore._system.sandbox import confine, python_paths
    from fastcore.errors import CodedError

    try:
        confine(
            [*python_paths(), *_MACHINE_FACTS, *request["paths"]],
            memory_bytes=(2 * request["memory_mb"] + 128 * request["threads"]) << 20,
            cpu_seconds=int(request["timeout"] + 10) * request["threads"],
            allow_weak=request["allow_weak"],
            die_with_parent=True,
        )
    except CodedError as error:
        return {"code": error.code, "message": error.message}

    import duckdb

    def reads(answer: dict[str, Any] | None) -> list[Any]:
        if request["extents"] is None:
            return []
        return prices_read(
            connection, duckdb.connect(config=_settings(request)), request["sql"], request["extents"], answer
        )

    try:
        connection = _connect(request)
        try:
            answer = _select(connection, request)
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.OutOfRangeException) as error:
            # These messages can quote what was read.
            return {"code": "invalid_argument", "message": _explained(error), "prices_read": reads(None)}
        return answer if "code" in answer else answer | {"prices_read": reads(answer)}
    except duckdb.InterruptException:
        code, message = (
            "timeout",
            f"The query ran past {request['timeout']:g} s. Narrow it by symbol and time, or aggregate.",
        )
    except (duckdb.OutOfMemoryException, MemoryError):
        code, message = (
            "limit_exceeded",
            f"The query needs more than {request['memory_mb']} MB. Narrow it, or aggregate.",
        )
    except duckdb.PermissionException:
        code, message = "permission_denied", "SQL can read only its views. SHOW TABLES lists them."
    except (duckdb.Error, ValueError, OverflowError, RecursionError, TypeError) as error:
        code, message = "invalid_argument", _explained(error)
    return {"code": code, "message": message}


def _explained(error: Exception) -> str:
    return f"{str(error)[:1200]}\nSHOW TABLES lists the views; DESCRIBE gives columns."


def _settings(request: dict[str, Any]) -> dict[str, Any]:
    return {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        "temp_directory": "",
        "memory_limit": f"{request['memory_mb']}MB",
        "threads": request["threads"],
    }


def _connect(request: dict[str, Any]) -> Any:
    import duckdb

    connection = duckdb.connect(config=_settings(request))
    connection.execute(
        f"""{request["script"]}
        SET enable_progress_bar = false;
        SET GLOBAL max_execution_time = {max(int(request["timeout"] * 1000), 1)};
        SET enable_external_access = false;
        SET lock_configuration = true"""
    )
    return connection


def _select(connection: Any, request: dict[str, Any]) -> dict[str, Any]:
    statements = connection.extract_statements(request["sql"])
    if [statement.type.name for statement in statements] != ["SELECT"]:
        message = "Only one SELECT statement is accepted, and nothing can be changed. PIVOT needs its IN list."
        return {"code": "invalid_argument", "message": message}
    cursor = connection.execute(statements[0])
    columns = [column[0] for column in cursor.description]
    types = [str(column[1]) for column in cursor.description]
    rows: list[Any] = []
    room = request["max_bytes"] - _size(columns)
    while room >= 0 and (row := cursor.fetchone()) is not None:
        values = _plain(row)
        room -= _size(values) + 1
        if len(rows) == request["max_rows"] or (room < 0 and rows):
            return {"columns": columns, "rows": rows, "truncated": True, "types": types}
        rows.append(values)
    if room < 0:
        message = f"One row is larger than the {request['max_bytes']:,} bytes an answer holds. Select less."
        return {"code": "limit_exceeded", "message": message}
    return {"columns": columns, "rows": rows, "truncated": False, "types": types}


def _size(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":")))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return (value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value).isoformat() + "Z"
    if isinstance(value, date | time):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else str(value)


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    sys.stdout.write(json.dumps(_answer(json.loads(Path("request.json").read_text()))))
    sys.stdout.flush()
    os._exit(0)  # closing the database would wait for a query that is still streaming
