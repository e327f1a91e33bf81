"""A language model as a competitor: one conversation a step."""

import json
import math
import re
from functools import partial
from typing import Any

from fastcore.errors import InvalidInput
from fastcore.times import timeframe_minutes
from mcp_app.arena.endpoint import ConversationTooLong, Endpoint
from mcp_app.arena.protocols import ITEMS, Message
from mcp_app.arena.seat import Seat, Status, offered_tools, refusal
from mcp_app.arena.transcript import Transcript
from mcp_app.arena.venue import Envelope
from mcp_app.workspace.encoding import to_json

FINISH_SIGNAL = "<FINISH_SIGNAL>"

_RULES = """\
You manage a paper-trading account, and your aim is the highest equity at the end. The market is replayed in \
{timeframe} steps, and nothing after the present can be seen.
At each step, look at what you need with the tools, then buy, sell or hold. Only a call of buy or sell trades. Orders \
fill at once at the prices given, with a fee of {fee:g}% of their value. There is no shorting and no borrowing. {units}
You will remember nothing of this step at the next one, and you have {max_steps} replies in each. When you are done, \
give your reasoning in a few sentences and end with {signal}. The clock then moves on."""
_REMINDER = f"Call a tool if you have more to do. Otherwise give your reasoning and end with {FINISH_SIGNAL}."
_MAX_CALLS = 256  # in one reply: enough to sell and buy a hundred symbols
_THOUGHTS = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.DOTALL)
# Providers refuse the next request unless a reply's reasoning, or its signature, comes back with it.
_PASSED_BACK = ("reasoning_content", "reasoning", "reasoning_details", "reasoning_signature", "extra_content", ITEMS)


class ChatPlayer:
    def __init__(self, seat: Seat, endpoint: Endpoint) -> None:
        self._seat, self._endpoint = seat, endpoint
        self._tools = _functions(seat)

    async def play(self, status: Status) -> str:
        """Hold the step's conversation, or take it up where it stopped. Return the model's reasoning."""
        transcript = Transcript(self._seat.desk.folder, status["step"])
        for message in self._opening(status)[len(transcript.messages) :]:
            transcript.add(message=message)
        while not any("cut_short" in entry for entry in transcript.entries):
            replies = [entry for entry in transcript.entries if "calls" in entry]
            if replies:
                refused = await self._answer_calls(transcript, f"step-{status['step']}-reply-{len(replies)}")
                if FINISH_SIGNAL in _THOUGHTS.sub("", replies[-1]["message"]["content"] or "") and not refused:
                    break
            if len(replies) >= self._seat.config.max_steps:
                transcript.add(cut_short=f"The step was ended at max_steps, after {len(replies)} replies.")
                break
            if transcript.messages[-1]["role"] == "assistant":
                transcript.add(message={"role": "user", "content": _REMINDER})
            try:
                await self._ask(transcript)
            except ConversationTooLong:
                if not replies:
                    raise
                transcript.add(cut_short="The step was ended because it no longer fitted the model's context.")
        said = (spoken(entry["message"]) for entry in transcript.entries if "calls" in entry)
        return "\n\n".join(filter(None, said))

    def _opening(self, status: Status) -> list[Message]:
        whole = [name for name, tape in self._seat.desk.feed.tapes.items() if tape.whole_shares]
        units = "Amounts may be fractions."
        if whole:
            units = "Amounts are whole shares."
            if len(whole) < len(self._seat.desk.feed.tapes):
                units = "Stocks trade in whole shares, and coins in any fraction."
        rules = _RULES.format(
            timeframe=status["timeframe"],
            fee=status["fee"] * 100,
            units=units,
            max_steps=self._seat.config.max_steps,
            signal=FINISH_SIGNAL,
        )
        is_daily = timeframe_minutes(status["timeframe"]) >= 1440
        lines = (
            f"Date: {status['time'][:10] if is_daily else status['time']}",
            f"Cash: {status['cash']:.2f}",
            f"Equity: {status['equity']:.2f}",
            f"Profit of the last step: {status['last_step_profit']:+.2f}",
            f"Profit so far: {status['total_profit']:+.2f}",
            f"Positions: {json.dumps(status['positions'])}",
            f"Prices: {json.dumps(status['prices'])}",
            "",
            *status["messages"],
        )
        return [{"role": "system", "content": rules}, {"role": "user", "content": "\n".join(lines)}]

    async def _ask(self, transcript: Transcript) -> None:
        reply = await self._endpoint.reply(transcript.messages, self._tools, partial(self._seat.note_retry, transcript))
        given = reply.message.get("tool_calls") or []
        used = {message["tool_call_id"] for message in transcript.messages if message["role"] == "tool"}
        calls = [self._read_call(call, used) for call in (given if isinstance(given, list) else [given])]
        text = _text_of(reply.message) or (None if calls else "(no text)")
        message: Message = {"role": "assistant", "content": text}
        message |= {name: reply.message[name] for name in _PASSED_BACK if reply.message.get(name) is not None}
        if calls:
            message["tool_calls"] = [call.pop("passed_back") for call in calls]
        transcript.add(message=message, calls=calls, tokens=reply.tokens)

    def _read_call(self, given: Any, used: set[str]) -> dict[str, Any]:
        """Return what a call asks for, and a well-formed copy: endpoints refuse a history with a broken call in it."""
        call = given if isinstance(given, dict) else {}
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        name, written, id = str(function.get("name") or ""), function.get("arguments") or "{}", call.get("id")
        count = len(used)
        while not (id and isinstance(id, str)) or id in used:
            id, count = f"call{count:05}", count + 1
        used.add(id)
        text = written if isinstance(written, str) else json.dumps(written)
        arguments, problem = {}, None
        try:
            parsed = self._seat.censor(json.loads(text.strip() or "{}", parse_float=_finite, parse_constant=_finite))
            if not isinstance(parsed, dict):
                raise ValueError("it is no object")
            arguments = parsed
        except (ValueError, RecursionError) as error:
            problem = f"The arguments must be one JSON object ({error}), so nothing was done. You sent: {text[:200]}"
        copy = {"name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed", "arguments": json.dumps(arguments)}
        extra = {key: call[key] for key in _PASSED_BACK if call.get(key) is not None}
        passed_back = {"id": id, "type": "function", "function": copy} | extra
        return {"id": id, "tool": name[:100], "arguments": arguments, "problem": problem, "passed_back": passed_back}

    async def _answer_calls(self, transcript: Transcript, request_prefix: str) -> bool:
        """Run, in order, the last reply's calls that have no answer yet. Return whether any of its calls failed."""
        last = max(index for index, entry in enumerate(transcript.entries) if "calls" in entry)
        answered = sum("error" in entry for entry in transcript.entries[last:])
        for index, call in list(enumerate(transcript.entries[last]["calls"]))[answered:]:
            envelope = await self._answer(call, index, f"{request_prefix}-call-{index}")
            message = {"role": "tool", "tool_call_id": call["id"], "content": to_json(envelope)}
            transcript.add(message=message, error=envelope["error"] and envelope["error"]["message"])
        return any(entry.get("error") for entry in transcript.entries[last:])

    async def _answer(self, call: dict[str, Any], index: int, request_id: str) -> Envelope:
        problem = f"Only {_MAX_CALLS} calls of one reply are run." if index >= _MAX_CALLS else call["problem"]
        if problem:
            return refusal(InvalidInput(problem))
        return await self._seat.call(call["tool"], call["arguments"], request_id)


def _functions(seat: Seat) -> list[dict[str, Any]]:
    functions = []
    for name in offered_tools(seat.config):
        description, schema = seat.tools.described[name]
        properties = {key: spec for key, spec in schema["properties"].items() if key != "request_id"}
        description = description.replace("call next_step", "end your step")
        functions.append({"name": name, "description": description, "parameters": schema | {"properties": properties}})
    return functions


def spoken(message: Message) -> str:
    """A reply's words, without its thinking or the finish signal."""
    return _THOUGHTS.sub("", message["content"] or "").replace(FINISH_SIGNAL, "").strip()


def thought(message: Message) -> str:
    """The thinking that came with a reply, if the endpoint shows it."""
    apart = message.get("reasoning_content") or message.get("reasoning")
    return (apart if isinstance(apart, str) else "\n".join(_THOUGHTS.findall(message["content"] or ""))).strip()


def _text_of(message: Message) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str))
    return str(content)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number
