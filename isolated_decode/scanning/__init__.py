"""Checks a corpus, and keeps what it finds in a scan file.

inputs (folders, parquet, remote) -> entries -> local or cluster -> verdicts, checks -> records -> journal
scan file -> scan_file -> sieve (where, copies) -> summary, tables, page, joining, known_bad
"""

from .known_bad import known_bad
from .records import ScanRecord
from .run import scan
from .scan_file import load_scan

__all__ = ["ScanRecord", "known_bad", "load_scan", "scan"]
