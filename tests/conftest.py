"""Every module of tests/support is a plugin: to add fixtures, add a file there."""

from pathlib import Path

import pytest

SUPPORT = Path(__file__).parent / "support"

pytest_plugins = [f"tests.support.{file.stem}" for file in sorted(SUPPORT.glob("[!_]*.py"))]
# Plugins import each other, which would otherwise happen before pytest could rewrite their assertions.
pytest.register_assert_rewrite(*pytest_plugins)
