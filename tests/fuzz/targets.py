"""Each target's name, module, function of bytes and first inputs. A target returns, or has found a fault."""

import importlib

TARGETS = {
    "replies": ("replies", "run", "seeds"),
    "bitstream": ("media", "run_bitstream", "bitstream_seeds"),
    "boxes": ("media", "run_boxes", "boxes_seeds"),
    "seeking": ("audio", "run", "seeds"),
    "blocks": ("media", "run_blocks", "blocks_seeds"),
    "vops": ("media", "run_vops", "vops_seeds"),
    "tables": ("media", "run_tables", "tables_seeds"),
    "indexes": ("media", "run_index", "index_seeds"),
    "lists": ("records", "run_list", "list_seeds"),
    "quarantine": ("records", "run_quarantine", "quarantine_seeds"),
    "scans": ("records", "run_scan", "scan_seeds"),
    "tars": ("archives", "run_tar", "tar_seeds"),
    "zips": ("archives", "run_zip", "zip_seeds"),
    "parquet": ("archives", "run_parquet", "parquet_seeds"),
}


def load(name):
    """Import only now, so that atheris can instrument it."""
    module, *functions = TARGETS[name]
    return [getattr(importlib.import_module(f".{module}", __package__), function) for function in functions]
