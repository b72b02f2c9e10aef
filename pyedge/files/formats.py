"""Telling a file's format from its first bytes, and reading one file."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyedge.atomic import StrPath
from pyedge.errors import InputError
from pyedge.files import columns, historian, limits
from pyedge.files.delimited import open_text, read_whole
from pyedge.files.instruments import read_jcamp, read_opus
from pyedge.files.layout import UNNAMED
from pyedge.files.matlab import read_matlab
from pyedge.files.options import ReadOptions
from pyedge.files.spc import read_spc
from pyedge.files.spectra import Scans, arranged, scan_table
from pyedge.files.table import Table
from pyedge.files.workbooks import open_excel, read_parquet

Reader = Callable[[Path, ReadOptions], Table | Scans]

_READERS: dict[bytes, Reader] = {
    rb"PK\x03\x04": lambda path, options: read_whole(open_excel(path, options)),
    rb"PAR1[\x00-\x1f]": read_parquet,
    rb"MATLAB \d\.\d MAT": read_matlab,
    rb"\n\n\xfe\xfe": read_opus,
    rb"(?i)(\xef\xbb\xbf)?\s*##\s*(title|jcamp-?dx)\s*=": read_jcamp,
}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain .xlsx or CSV",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ": "compressed. Unpack it first",
}
_NOT_DATA = re.compile(r"[.~].*|thumbs\.db|desktop\.ini|readme.*|.*\.(md|pdf|png|jpe?g|pyedge)")


@contextmanager
def opening(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from error


def files_in(paths: Sequence[StrPath], but: StrPath | None = None) -> list[Path]:
    """The paths, with each folder replaced by its files in natural order, less `but`."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    files = []
    for path in map(Path, paths):
        with opening(path):
            if not path.is_dir():
                files.append(path)
                continue
            inside = [p for p in path.iterdir() if not _NOT_DATA.fullmatch(p.name.lower())]
            inside = [p for p in inside if p.is_file()]
        limits.check(path, len(inside), limits.MAX_FILES, "files")
        if not inside:
            raise InputError(f"{path} holds no data files. Give the folder that does.")
        named = {Path(p).resolve() for p in (*paths, *([but] if but else []))}
        files += sorted((p for p in inside if p.resolve() not in named), key=_natural)
    if not files:
        raise InputError("no data file was given. Name at least one.")
    return files


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold())


def special_reader(path: Path) -> Reader | None:
    """The reader for a file that is not delimited text."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Save the data to a file, and name that.")
    with path.open("rb") as file:
        start = file.read(64)
    for signature, kind in _REFUSED.items():
        if re.match(signature, start):
            raise InputError(f"{path} is {kind}.")
    if path.suffix.lower() == ".spc":  # the format has no signature
        return read_spc
    return next((read for form, read in _READERS.items() if re.match(form, start)), None)


def tidied(table: Table, options: ReadOptions, text: Collection[str] = ()) -> Table:
    """The steps that a whole file and a chunk share."""
    table = columns.typed(columns.without_ignored(table, options), options, text)
    # Spectral columns may be ignored by their new names too.
    table = columns.without_ignored(arranged(table, options), options)
    if not table.frame.shape[1]:
        raise InputError(f"--ignore leaves no column of {table.source}. Ignore fewer.")
    return table


def read_file(path: Path, options: ReadOptions) -> Table:
    """One file as a wide table of numbers and text."""
    with opening(path):
        read = special_reader(path)
        limits.check(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
        stored = read(path, options) if read else read_whole(open_text(path, options))
    if isinstance(stored, Scans):
        stored = scan_table(path, stored, options)
    table = columns.without_empty_rows(columns.without_empty_columns(stored), options)
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data. Export it again, or check --header-line.")
    table = columns.renamed(table, options)
    if form := historian.long_form(table, options):
        table = columns.renamed(historian.widened(table, form, options), options)
    table = historian.without_flagged(table, historian.flag_columns(table, options))
    table = tidied(table, options)
    if options.header_line is None and all(map(UNNAMED.fullmatch, table.frame.columns)):
        raise InputError(
            f"{table.place(0)}: values come before any column names. Add a header, or give "
            "--header-line 0 to number the columns, or --samples columns for spectra."
        )
    return table
