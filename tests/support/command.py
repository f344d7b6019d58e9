import subprocess
import sys


def command(*arguments, exit_code=0, **options):
    """Run `isolated-decode`, and return the finished process."""
    words = [sys.executable, "-m", "isolated_decode", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, timeout=100, check=False, **options)
    assert result.returncode == exit_code, result.stderr
    return result
