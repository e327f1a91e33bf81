"""A model's endpoint on loopback. It refuses requests that break the protocol, as the real ones do."""

import json
import re
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

FINISH = "<FINISH_SIGNAL>"
_IDS = count()


@dataclass
class Request:
    body: dict
    authorization: str | None
    arrived: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def turn(self):
        """How many replies the conversation holds."""
        return sum(message["role"] == "assistant" for message in self.messages)

    def stated(self, label):
        return re.search(rf"^{label}: (.*)$", self.messages[1]["content"], re.MULTILINE)[1]

    @property
    def date(self):
        return self.stated("Date")

    @property
    def results(self):
        """The tools' answers so far."""
        return [json.loads(message["content"]) for message in self.messages if message["role"] == "tool"]


@dataclass
class Raw:
    """Any HTTP response."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


STALL, TRICKLE, HANG_UP = object(), object(), object()


def error(status, message, code=None, **headers):
    body = {"error": {"message": message, "type": "error", "param": None, "code": code}}
    return Raw(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def call(name, written=None, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments) if written is None else written}
    return {"id": f"call_{next(_IDS)}", "type": "function", "function": function}


def says(content=None, *calls, **more):
    return {"role": "assistant", "content": content, **({"tool_calls": list(calls)} if calls else {}), **more}


def violation(body):
    """Name the first rule of the protocol that a request breaks."""
    for tool in body["tools"]:
        if tool["type"] != "function" or tool["function"]["parameters"]["type"] != "object":
            return "a tool is no function of an object"
    waiting, seen = [], set()
    for message in body["messages"]:
        if message["role"] not in ("system", "user", "assistant", "tool"):
            return "unknown role"
        if not isinstance(message["content"], str) and not (message["content"] is None and message.get("tool_calls")):
            return "content must be text"
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a tool message answers no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a tool call has no answer"
        if message.get("tool_calls") == []:
            return "tool_calls is empty"
        for made in message.get("tool_calls", ()):
            if made["id"] in seen or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made["function"]["name"]):
                return "a tool call has a repeated id or a bad name"
            if not re.fullmatch(r"\{.*\}", made["function"]["arguments"]):
                return "arguments must be an object, as text"
            json.loads(made["function"]["arguments"])
            waiting.append(made["id"])
            seen.add(made["id"])
    if waiting or body["messages"][-1]["role"] == "assistant":
        return "it is not the assistant's turn"
    return None


class Endpoint(ThreadingHTTPServer):
    """``models`` maps a model's name to a function from a ``Request`` to a message, a ``Raw`` or a misbehaviour."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.requests, self.faults = {}, [], []
        self.closing = threading.Event()

    def requests_of(self, model):
        return [request for request in self.requests if request.body["model"] == model]

    def handle_error(self, request, client_address):
        self.faults.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request := Request(body, self.headers["Authorization"]))
        if (
            self.path != ("/v1/responses" if "input" in body else "/v1/chat/completions")
            or body["model"] not in server.models
        ):
            reply = error(404, "The model does not exist.", "model_not_found")
        elif fault := "messages" in body and violation(body):
            server.faults.append(fault)
            reply = error(400, fault)
        else:
            reply = server.models[body["model"]](request)
        with suppress(ConnectionError):
            self._send(reply)

    def _send(self, reply):
        if reply is STALL:
            self.server.closing.wait(120)
        elif reply is TRICKLE:
            self.send_response(200)
            self.end_headers()
            while not self.server.closing.wait(0.05):
                self.wfile.write(b" ")
        elif reply is not HANG_UP:
            if not isinstance(reply, Raw):
                choice = {
                    "index": 0,
                    "message": reply,
                    "finish_reason": "tool_calls" if "tool_calls" in reply else "stop",
                }
                usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
                reply = Raw(200, {"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice], "usage": usage})
            text = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(text),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *_):
        pass


@contextmanager
def chat_endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
    assert server.faults == []


def in_turn(*replies, then):
    """A model that gives these replies first. A function among them is called with the request."""
    waiting = list(replies)

    def model(request):
        reply = waiting.pop(0) if waiting else then
        return reply(request) if callable(reply) else reply

    return model
