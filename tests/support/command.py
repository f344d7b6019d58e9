import subprocess
import sys

from typer.testing import CliRunner

from isolated_decode.cli import app


def command(*arguments, exit_code=0, **options):
    """Run `isolated-decode`, and return the finished process."""
    words = [sys.executable, "-m", "isolated_decode", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, timeout=100, check=False, **options)
    assert result.returncode == exit_code, result.stderr
    return result


def invoke(*arguments, exit_code=0, **options):
    """Like `command`, in this process, which saves a second."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result
