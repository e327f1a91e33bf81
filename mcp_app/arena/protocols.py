"""OpenAI's two protocols. A conversation is kept as chat messages, and translated for the Responses API."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]
Fields = dict[str, Any]

ITEMS = "response_items"  # in a message: the reply as the Responses API gave it


@dataclass(frozen=True)
class Protocol:
    path: str
    request: Callable[[Fields, list[Message], list[Fields]], Fields]  # from options, messages and functions
    message: Callable[[Any], Message | None]  # None if the answer is no reply


def _chat_request(options: Fields, messages: list[Message], functions: list[Fields]) -> Fields:
    return options | {
        "messages": [{key: value for key, value in message.items() if key != ITEMS} for message in messages],
        "tools": [{"type": "function", "function": function} for function in functions],
    }


def _chat_message(answer: Any) -> Message | None:
    match answer:
        case {"choices": [{"message": dict(message)} as choice, *_]} if choice.get("finish_reason") != "error":
            return message
    return None


def _responses_request(options: Fields, messages: list[Message], functions: list[Fields]) -> Fields:
    """Nothing is stored at the provider, so a model's reasoning travels back and forth, encrypted."""
    fields = {"store": False, "include": ["reasoning.encrypted_content"]} | options
    if effort := fields.pop("reasoning_effort", None):
        fields.setdefault("reasoning", {"effort": effort})
    for name in ("max_completion_tokens", "max_tokens"):
        if name in fields:
            fields.setdefault("max_output_tokens", fields.pop(name))
    return fields | {
        "input": [item for message in messages for item in _items(message)],
        # A strict function would have to make every argument required.
        "tools": [{"type": "function", **function, "strict": False} for function in functions],
    }


def _items(message: Message) -> Iterator[Fields]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    calls = [
        {"type": "function_call", "call_id": one["id"], **one["function"]} for one in message.get("tool_calls", ())
    ]
    given = list(message.get(ITEMS, ()))
    while given and given[-1].get("type") == "reasoning":  # it is refused without the item that it led to
        given.pop()
    if not given and message["content"]:
        yield {"role": message["role"], "content": message["content"]}
    for item in given:
        yield item | calls.pop(0) if item.get("type") == "function_call" else item
    yield from calls


def _responses_message(answer: Any) -> Message | None:
    if not (isinstance(answer, dict) and isinstance(answer.get("output"), list)) or answer.get("error"):
        return None
    items = [item for item in answer["output"] if isinstance(item, dict)]

    def texts(kind: str, field: str) -> list[str]:
        lists = (item[field] for item in items if item.get("type") == kind and isinstance(item.get(field), list))
        parts = (part for parts in lists for part in parts if isinstance(part, dict))
        return [str(part.get("text") or part.get("refusal") or "") for part in parts]

    calls = [{"id": item.get("call_id"), "function": item} for item in items if item.get("type") == "function_call"]
    thinking = "\n\n".join(texts("reasoning", "summary") or texts("reasoning", "content")) or None
    return {"content": "".join(texts("message", "content")), "reasoning": thinking, "tool_calls": calls, ITEMS: items}


CHAT = Protocol("/chat/completions", _chat_request, _chat_message)
RESPONSES = Protocol("/responses", _responses_request, _responses_message)
