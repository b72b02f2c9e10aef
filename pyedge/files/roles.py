"""Columns that should not be inputs."""

from pyedge.files.table import Table
from pyedge.names import name_key


def id_like_columns(table: Table) -> list[str]:
    return [c for c in table.frame.columns if name_key(c) in {"id", "sample", "index"}]
