"""Puts a dispatcher behind the MCP SDK's server."""

import base64
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, get_args

import anyio
from mcp import McpError, types
from mcp.server.lowlevel import Server
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.shared.message import SessionMessage
from pydantic import AnyUrl, ValidationError

from fastcore.progress import Progress
from mcp_app.server.unreadable import parse_error
from mcp_app.tools.dispatch import Dispatcher, ProgressListener
from mcp_app.tools.envelope import Answer
from mcp_app.tools.registry import Prompt, Tool
from mcp_app.workspace.encoding import to_json
from mcp_app.workspace.failures import error_fields

_RESEARCH = """\
Quant research on the Jesse trading framework: search in compiled code, confirm in Jesse, count every attempt.
1. status: what is cached, and what was tried and judged before. candles_import fetches or reads what is missing.
2. Keep the latest dates unseen. Explore with candles_query(end_date=...): dates that a query has read cannot \
support a strategy written after it.
3. Get a strategy. Either discover searches rules, then tests and judges a few; or strategy_write takes JSON rules or \
a Jesse Python class (get_indicators lists indicators). Mend any compile_blockers: compiled searches are about 1,000 \
times faster.
4. backtest on a symbol, or on symbols from one wallet; screen runs it on each of many. Read warnings, net (after \
slippage and funding), out_of_sample and buy_and_hold before Jesse's metrics.
5. optimize or walk_forward, with costs={} to rank by net, then apply_optimization. Or iteration_start and \
iteration_step, to edit by hypothesis.
6. Stress it: monte_carlo_trades, monte_carlo_candles, strategy_audit, edge_test.
7. verdict before you recommend anything. Every trial is counted, so more searching raises the bar, and "nothing \
found" is a good answer. use_holdout works once a family: keep it for last.
8. report for a page or an image; journal_note for tomorrow; generate_pinescript for TradingView. To paper-trade, the \
user runs: jesse-mcp desk add NAME --from RESULT_ID.
Pairs: pairs_scan, pairs_analysis, create_pairs_strategy, then backtest its routes_config.
Every answer is {ok, data, error}, and an error names the next step. detail="brief" shortens one. Dates are UTC, \
YYYY-MM-DD, and end_date is included. Returns and drawdowns are percent; win rates are fractions. A long call may \
answer with a job_id: pass it to job_get. Results are saved: page them with result_get."""

_DESK = """\
A paper-trading desk. No real money moves, and nothing after the desk's clock can be seen.
At each step: get_status, look at prices (get_price, candles_query) and news (search_news), act or not, then \
next_step, until it answers finished; its bars and until move further. buy and sell fill at the current bar's open. \
Give each order a request_id, so that sending it again cannot fill twice. Every answer is {ok, data, error}. \
Do not retry a permission_denied."""

_RESOURCE_NOT_FOUND = -32002
_METHODS = {kind.model_fields["method"].default for kind in get_args(types.ClientRequestType)}


class _Server(Server):
    """Answers a method of a later protocol, such as ``server/discover``, with the error on which clients fall back."""

    async def run(self, read_stream: Any, write_stream: Any, *options: Any, **keywords: Any) -> None:
        passing, known = anyio.create_memory_object_stream[Any]()

        async def sift() -> None:
            async with passing, read_stream:
                async for item in _until_closed(read_stream):
                    request = getattr(getattr(item, "message", None), "root", None)
                    if isinstance(request, types.JSONRPCRequest) and request.method not in _METHODS:
                        error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="Method not found")
                        reply = types.JSONRPCError(jsonrpc="2.0", id=request.id, error=error)
                        await write_stream.send(SessionMessage(types.JSONRPCMessage(reply)))
                    elif isinstance(item, ValidationError) and (refusal := parse_error(item)):
                        await write_stream.send(SessionMessage(types.JSONRPCMessage(refusal)))
                    else:
                        await passing.send(item)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(sift)
            await super().run(known, write_stream, *options, **keywords)
            tasks.cancel_scope.cancel()


async def _until_closed(stream: Any) -> AsyncIterator[Any]:
    with suppress(anyio.ClosedResourceError):  # as an HTTP session ends
        async for item in stream:
            yield item


def build_server(dispatcher: Dispatcher, after_call: Callable[[], None] | None = None) -> Server:
    instructions = _DESK if dispatcher.app.desk else _RESEARCH
    server = _Server("jesse-mcp", version("jesse-mcp-analytics"), instructions)

    async def list_tools(_: types.ListToolsRequest) -> types.ServerResult:
        return types.ServerResult(types.ListToolsResult(tools=[_tool(tool) for tool in dispatcher.tools.values()]))

    async def call_tool(request: types.CallToolRequest) -> types.ServerResult:
        try:
            answer = await dispatcher.call(request.params.name, request.params.arguments, _listener(server))
        finally:
            # A cancelled request must end by cancellation: a second response would crash the session.
            await anyio.lowlevel.checkpoint()
        if after_call:
            after_call()
        return types.ServerResult(_result(answer))

    # Set directly, because the SDK's decorators validate on their own and answer in plain text.
    server.request_handlers[types.ListToolsRequest] = list_tools
    server.request_handlers[types.CallToolRequest] = call_tool
    _add_resources(server, dispatcher)
    _add_prompts(server, dispatcher)
    return server


def _add_resources(server: Server, dispatcher: Dispatcher) -> None:
    def described(templates: bool) -> list[tuple[str, dict[str, Any]]]:
        return [
            (
                entry.name,
                {"name": entry.body.__name__, "description": entry.description, "mimeType": "application/json"},
            )
            for entry in dispatcher.resources
            if ("{" in entry.name) == templates
        ]

    @server.list_resources()
    async def list_resources() -> list[types.Resource]:
        return [types.Resource(uri=AnyUrl(uri), **fields) for uri, fields in described(templates=False)]

    @server.list_resource_templates()
    async def list_templates() -> list[types.ResourceTemplate]:
        return [types.ResourceTemplate(uriTemplate=uri, **fields) for uri, fields in described(templates=True)]

    @server.read_resource()
    async def read_resource(uri: AnyUrl) -> Iterable[ReadResourceContents]:
        try:
            return [ReadResourceContents(to_json(await dispatcher.read(str(uri))), "application/json")]
        except Exception as error:
            raise _protocol_error(error) from None


def _add_prompts(server: Server, dispatcher: Dispatcher) -> None:
    @server.list_prompts()
    async def list_prompts() -> list[types.Prompt]:
        return [_prompt(prompt) for prompt in dispatcher.prompts.values()]

    @server.get_prompt()
    async def get_prompt(name: str, arguments: dict[str, str] | None) -> types.GetPromptResult:
        try:
            prompt, text = await dispatcher.render(name, arguments)
        except Exception as error:
            raise _protocol_error(error) from None
        message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=text))
        return types.GetPromptResult(description=prompt.description, messages=[message])


def _tool(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        readOnlyHint=tool.read_only, openWorldHint=tool.open_world, destructiveHint=tool.destructive
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        inputSchema=tool.schema,
        outputSchema=tool.output_schema,
        annotations=hints,
    )


def _prompt(prompt: Prompt) -> types.Prompt:
    arguments = [
        types.PromptArgument(name=name, description=field.description, required=field.is_required())
        for name, field in prompt.arguments.model_fields.items()
    ]
    return types.Prompt(name=prompt.name, description=prompt.description, arguments=arguments)


def _result(answer: Answer) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=to_json(answer.envelope))]
    for image in answer.images:
        kind = "image/jpeg" if image.startswith(b"\xff\xd8") else "image/png"
        content.append(types.ImageContent(type="image", data=base64.b64encode(image).decode(), mimeType=kind))
    return types.CallToolResult(content=content, structuredContent=answer.envelope, isError=not answer.envelope["ok"])


def _listener(server: Server) -> ProgressListener | None:
    context = server.request_context
    token = context.meta.progressToken if context.meta else None
    if token is None:
        return None
    sent = 0.0

    async def send(progress: Progress) -> None:
        nonlocal sent
        # MCP wants a number that only rises, so each stage takes the next unit.
        position = max(progress.stages - 1, 0) + progress.share
        if (status := progress.status) != progress.message:  # it waits for the compiler, and is alive
            position = max(position, sent + 1e-6)
        if position > sent:
            sent = position
            message = f"{status}: {progress.done:,.0f} of {progress.total:,.0f}"
            await context.session.send_progress_notification(
                token, position, max(progress.stages, position, 1), message, related_request_id=str(context.request_id)
            )

    return send


def _protocol_error(error: Exception) -> McpError:
    fields = error_fields(error)
    missing = fields["code"] in ("not_found", "strategy_not_found", "candles_missing")
    code = _RESOURCE_NOT_FOUND if missing else types.INVALID_PARAMS
    return McpError(types.ErrorData(code=code, message=fields["message"], data=fields))
