"""Checks a corpus, and keeps what it finds in a scan file.

inputs (folders, tars, parquet, remote) -> entries -> threads or cluster -> verdicts -> records -> journal
scan file -> scan_file -> summary, tables, page, known_bad
"""

from .known_bad import known_bad
from .records import ScanRecord
from .run import scan
from .scan_file import load_scan

__all__ = ["ScanRecord", "known_bad", "load_scan", "scan"]
