"""Stops an install on an Intel Mac with its reason, before pip fails to compile the dependencies."""

import platform
import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SupportedMachine(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if sys.platform == "darwin" and platform.machine() == "x86_64":
            sys.exit(
                "jesse-mcp cannot be installed on an Intel Mac: the versions of Numba and Ray that it needs have no "
                "builds for one. Use the Dockerfile, or Linux. On Apple silicon, use an arm64 Python, not Rosetta's."
            )
