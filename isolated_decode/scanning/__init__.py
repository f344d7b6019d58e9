"""Checks a corpus, and keeps what it finds in a scan file.

`inputs` lists the videos, `run` reuses what the scan file knows of them, and `runners` have the rest judged
by `verdicts`, and `measures` calls the user's function. `report` reads the scan file back.
"""

from ..corpus.records import ScanRecord
from ..corpus.scan_file import load_scan
from .run import scan

__all__ = ["ScanRecord", "load_scan", "scan"]
