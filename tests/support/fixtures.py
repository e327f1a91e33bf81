"""Fixtures for the tests and the benchmarks."""

import os
import shutil
import socket
from contextlib import closing

import pytest

from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client
from tests.support.direct_jesse import DirectJesse
from tests.support.real_data import ROOT, lacking, real_folder


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    for name in [name for name in os.environ if name.startswith("JESSE_") and not name.startswith("JESSE_MCP_TEST_")]:
        del os.environ[name]
    os.environ["JESSE_MCP_PRECOMPILE"] = "false"  # it would outlive the test


@pytest.fixture(scope="session")
def real_data():
    return real_folder()


@pytest.fixture(scope="session")
def executor():
    from jesse_bridge.execution.pool import LocalPool

    with closing(LocalPool(slots=2, timeout=300, allowed_imports=None, allow_weak_isolation=False)) as pool:
        yield pool


@pytest.fixture(scope="session")
def direct_jesse():
    with closing(DirectJesse()) as jesse:
        yield jesse


@pytest.fixture(scope="session")
def dead_endpoint():
    """A loopback address that we hold and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def workspace(tmp_path, dead_endpoint):
    """An empty workspace whose downloads can reach no real service."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    configure(folder, endpoints={"*": dead_endpoint})
    return folder


@pytest.fixture
def app(workspace, executor):
    with closing(App(workspace, executor=executor)) as opened:
        yield opened


@pytest.fixture
def client(app):
    with memory_client(app) as opened:
        yield opened


@pytest.fixture(scope="session")
def demo_template(tmp_path_factory, executor):
    from mcp_app.research import demo_market

    folder = tmp_path_factory.mktemp("demo")
    with closing(App(folder, executor=executor)) as opened, memory_client(opened) as writer:
        demo_market.add_demo_market(opened.store)
        writer.ok("strategy_write", name=demo_market.STRATEGY, rules=demo_market.RULES)
    return folder


@pytest.fixture
def demo_workspace(workspace, demo_template):
    """A workspace with exchange "Synthetic" (SYN-USD, SYNA-USD, SYNB-USD; 2024-01-01 to 06-30) and DemoTrend."""
    shutil.copytree(demo_template, workspace, dirs_exist_ok=True)
    return workspace


@pytest.fixture
def demo_client(demo_workspace, client):
    return client


@pytest.fixture(scope="session")
def node_tools():
    folder = ROOT / "tests" / "node"
    if not (shutil.which("node") and (folder / "node_modules").is_dir()):
        lacking("Node.js, and `npm ci` in tests/node")
    return folder


@pytest.fixture(scope="session")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    return found or lacking("Chromium on PATH")
