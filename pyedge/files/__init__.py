"""The one reader behind every command and `pyedge.read`.

All but `ReadOptions` is imported on first use, since it needs pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyedge.files.options import ReadOptions

if TYPE_CHECKING:
    from pyedge.files.chunks import read_chunks
    from pyedge.files.reader import read, read_table
    from pyedge.files.roles import id_like_columns
    from pyedge.files.table import Table

__all__ = ["ReadOptions", "Table", "id_like_columns", "read", "read_chunks", "read_table"]

_MODULES = {
    "Table": "table",
    "id_like_columns": "roles",
    "read": "reader",
    "read_chunks": "chunks",
    "read_table": "reader",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
