"""Posts to the operator's ``notify_url``."""

import logging
from typing import Any
from urllib.parse import urlsplit

import httpx

from mcp_app.workspace.encoding import plain
from mcp_app.workspace.settings import Settings


def notify(settings: Settings, message: str, **fields: Any) -> str | None:
    """Post plain text to a host whose name has "ntfy" in it, and JSON to any other. Return why it failed, if it did.

    The reason never holds the URL, which is often the secret.
    """
    if settings.notify_url is None:
        return "notify_url is not set"
    url = settings.notify_url.get_secret_value()
    try:
        if "ntfy" in (urlsplit(url).hostname or ""):
            reply = httpx.post(url, content=plain(message).encode(), headers={"Title": "jesse-mcp"}, timeout=5)
        else:
            reply = httpx.post(url, json=plain(_body(url, message, fields)), timeout=5)
        problem = None if reply.is_success else f"notify_url answered HTTP {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        problem = f"notify_url could not be reached ({type(error).__name__})"
    if problem:
        logging.getLogger("jesse-mcp").warning(problem)
    return problem


def _body(url: str, message: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Slack and its kind read ``text``. Discord reads up to 2,000 characters of ``content``, and must ping nobody."""
    body = {"text": message, "content": message[:2000], **fields}
    return body | {"allowed_mentions": {"parse": []}} if "/webhooks/" in urlsplit(url).path else body
