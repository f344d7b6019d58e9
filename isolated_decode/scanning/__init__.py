"""Checks a corpus, and keeps what it finds in a scan file.

inputs (folders, parquet, remote) -> entries -> local or cluster -> verdicts, checks -> records -> journal
scan file -> scan_file -> sieve (where, copies) -> summary, tables, page, joining, known_bad
"""

from ..corpus.known_bad import known_bad
from ..corpus.records import ScanRecord
from ..corpus.scan_file import load_scan
from .run import scan

__all__ = ["ScanRecord", "known_bad", "load_scan", "scan"]
