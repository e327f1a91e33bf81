"""Messages between the server and a confined child: a length, JSON, then raw float64 arrays. Nothing is unpickled."""

import json
import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import LimitExceeded

MAX_REPLY_JSON_BYTES = 64 << 20
MAX_REPLY_ARRAY_BYTES = 512 << 20
_LENGTH = struct.Struct("<Q")


def encode(body: Mapping[str, Any], arrays: Mapping[str, Floats]) -> list[memoryview]:
    """Return the buffers to send, in order. Contiguous float arrays are not copied."""
    blocks = {name: np.asarray(array, dtype=np.float64, order="C") for name, array in arrays.items()}
    shapes = {name: block.shape for name, block in blocks.items()}
    text = json.dumps({"body": body, "shapes": shapes}, separators=(",", ":"), default=_plain).encode()
    return [memoryview(_LENGTH.pack(len(text)) + text), *(_bytes_of(block) for block in blocks.values())]


def decode(fill: Callable[[memoryview], None], trusted: bool = False) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Read one message through ``fill``, which fills a whole buffer or raises. A malformed one is a ``ValueError``."""
    prefix = bytearray(_LENGTH.size)
    fill(memoryview(prefix))
    (length,) = _LENGTH.unpack(prefix)
    if not trusted:
        _check_size(length, MAX_REPLY_JSON_BYTES)
    text = bytearray(length)
    fill(memoryview(text))
    try:
        message = json.loads(text)
        body, shapes = dict(message["body"]), dict(message["shapes"])
        if not all(len(shape) <= 8 and all(type(n) is int and n >= 0 for n in shape) for shape in shapes.values()):
            raise ValueError("an array has no valid shape")
    except (RecursionError, TypeError, KeyError) as error:
        raise ValueError(f"not a message ({type(error).__name__})") from None
    if not trusted:
        _check_size(sum(8 * math.prod(shape) + 128 for shape in shapes.values()), MAX_REPLY_ARRAY_BYTES)
    arrays = {name: np.empty(shape) for name, shape in shapes.items()}
    for array in arrays.values():
        fill(_bytes_of(array))
    return body, arrays


def _bytes_of(array: Floats) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"The worker's answer is over {limit >> 20} MB. Use a shorter range, or trade less often.")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")
