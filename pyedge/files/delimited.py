"""Delimited text: its separator and decimal mark, and its rows, whole or in pieces."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyedge.errors import InputError
from pyedge.files import cells, limits
from pyedge.files.layout import Layout, find_layout, is_value
from pyedge.files.options import DecimalMark, ReadOptions
from pyedge.files.table import Table, loose_key, spellings

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # by preference
_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_NO_SEPARATOR = "\x1f"
_FOOTER = re.compile(
    r"((grand )?totals?|sum(me)?|gesamt|mean|average|avg|min(imum)?|max(imum)?|std\.? ?(dev)?|count"
    r"|end( of .*)?):?|```|\(?\d+ (rows|records).*|>+end .*|\x1a",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"0|[1-9]\d*")
_SAMPLE_BYTES = 2**20
_HEAD_LINES = (40, 400)  # at least, at most
_HEAD_CHARACTERS = 100_000


@dataclass(frozen=True)
class Delimited:
    """A text file whose first rows have been understood."""

    source: str
    content: Path | bytes
    encoding: str
    separator: str
    decimal: DecimalMark | None
    layout: Layout
    worded: frozenset[str]  # columns that must reach the cell parser as text
    inferred: frozenset[str]  # those of them that pandas will likely keep intact unasked
    padded: bool  # whether spaces follow the separators
    notes: tuple[str, ...]


def encoding_of(path: Path, options: ReadOptions) -> str:
    if options.encoding:
        return options.encoding
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    while len(sample) > _SAMPLE_BYTES - 64 and not sample[-2:].isascii():
        sample = sample[:-2]  # end on a whole character
    fits = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=99)
    return min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")


def open_text(path: Path, options: ReadOptions) -> Delimited:
    return understand(str(path), path.absolute(), encoding_of(path, options), options)


def understand(
    source: str, content: Path | bytes, encoding: str, options: ReadOptions
) -> Delimited:
    with _reporting(source, encoding):
        with _opened(content) as file, io.TextIOWrapper(file, encoding) as text:
            lines = _first_lines(source, text, options.header_line or 0)
        separator = _separator(lines, options)
        rows = _split(lines, separator)
    if not any(map(any, rows)):
        raise InputError(f"{source} is empty. Export it again.")
    limits.check_shape(source, 1, max(map(len, rows)))
    layout = find_layout(source, rows, options.header_line)
    data = rows[layout.skip :]
    sample = [cell for row in data for cell in row[:300]]
    mark = options.decimal or cells.decimal_mark(sample)
    notes = layout.notes
    if mark is None and separator == ";" and any("." in c and cells.is_plain(c) for c in sample):
        notes += ("a point is read as the decimal mark. If it marks thousands: --decimal comma.",)
    times = named_columns(layout, options, options.time)
    worded = named_columns(layout, options, options.id, options.batch) | times
    inferred = set()
    for position, name in enumerate(layout.names[:300]):
        head = [cell for row in data[:20] for cell in row[position : position + 1]]
        if any(cell not in cells.BLANKS and not cells.is_plain(cell) for cell in head):
            worded.add(name)
            inferred.add(name)
        elif name in times and all(map(_WHOLE.fullmatch, head)):
            inferred.add(name)
    padded = any(f"{separator} " in separator + line for line in lines)
    return Delimited(
        source,
        content,
        encoding,
        separator,
        mark,
        layout,
        frozenset(worded),
        frozenset(inferred),
        padded,
        notes,
    )


def named_columns(layout: Layout, options: ReadOptions, *wanted: str | None) -> set[str]:
    """The columns that have these names, or will have once renamed."""
    keys = {loose_key(name) for name in wanted if name}
    keys |= {loose_key(old) for old, new in options.rename if loose_key(new) in keys}
    return {name for name in (layout.names if keys else ()) if keys & spellings(name)}


def _opened(content: Path | bytes) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _first_lines(source: str, text: IO[str], extra: int) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < extra + _HEAD_LINES[size < _HEAD_CHARACTERS]:
        line = text.readline(limits.MAX_LINE_CHARACTERS + 1)
        if not line:
            break
        limits.check(source, len(line), limits.MAX_LINE_CHARACTERS, "characters in a line")
        if "\0" in line:
            raise InputError(
                f"{source}, line {len(lines) + 1}: this is not text, nor a format that pyedge "
                "reads. Export it as CSV, or give its --encoding."
            )
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
    return lines


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _separator(lines: list[str], options: ReadOptions) -> str:
    if options.separator:
        separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"--separator {separator!r} must be one character, tab or space.")
        return separator
    filled = [line for line in lines if line.strip()]
    if not filled or _is_one_column(filled):
        return _NO_SEPARATOR
    late = [line[:2000].rstrip("\n") for line in filled[len(filled) // 2 :][-20:]]

    def fit(separator: str) -> tuple[float, float]:
        """The share of the text that it cuts into values, and of rows that it cuts alike."""
        rows = [_split([line], separator)[0] or [""] for line in late]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return 0.0, 0.0
        valued = sum(len(cell) + 1 for row in rows for cell in row if is_value(cell))
        alike = Counter(map(len, rows)).most_common(1)[0][1]
        return round(valued / sum(len(line) + 1 for line in late), 1), alike / len(rows)

    present = [mark for mark in _SEPARATORS if any(mark in line for line in late)]
    fits = {mark: fit(mark) for mark in present}
    # A comma also stands inside numbers and words, so any other mark that fits goes first.
    for mark in fits:
        if fits[mark][1] and 2 * fits[mark][0] >= max(fits.values())[0]:
            everywhere = 2 * sum(mark in line for line in filled[:2]) >= len(filled[:2]) + 1
            if fits[mark] == max(fits.values()) or everywhere:
                return " " if mark == "," and fit(" ")[0] > fits[mark][0] + 0.3 else mark
    if fit(" ")[0] > 0.5:
        return " "
    return next((mark for mark in _SEPARATORS if mark in filled[0]), _NO_SEPARATOR)


def _is_one_column(lines: list[str]) -> bool:
    """Whether a lone name stands over lone values, whose commas are then decimal marks."""
    texts = [line.strip(' \n"') for line in lines]
    named = not is_value(texts[0]) and not any(mark in texts[0] for mark in _SEPARATORS)
    return named and all(not t or is_value(t) or cells.is_state(t) for t in texts[1:])


@contextmanager
def _reporting(source: str, encoding: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            yield
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {encoding} text throughout. Give its --encoding, such as cp1252."
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Give one such as cp1252.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = cause.replace("EOF inside string", "a quote is never closed,")
        raise InputError(
            f"{source}: {cause}. Mend that line, or give --separator or --header-line."
        ) from error


def _arguments(text: Delimited, forced: Collection[str]) -> dict[str, Any]:
    names, worded = text.layout.names, text.worded.union(forced)
    return {
        "sep": r"\s+" if text.separator == " " else text.separator,
        "encoding": codecs.lookup(text.encoding).name,
        "compression": None,
        "header": None,
        "names": names,
        "index_col": False,
        "skiprows": text.layout.skip,
        "skip_blank_lines": False,  # keeps the line numbers
        "skipinitialspace": text.padded,
        "decimal": "," if text.decimal == "comma" else ".",
        "dtype": dict.fromkeys(forced, str),
        "keep_default_na": False,
        "na_values": {name: [""] if name in worded else cells.BLANKS for name in names},
    }


def read_whole(text: Delimited) -> Table:
    with _reporting(text.source, text.encoding):
        # Forcing a column to text takes pandas twice as long as finding that it is.
        frame = _read(text, text.worded - text.inferred)
        unsure = (_unparsed(frame) - text.worded) | text.inferred
        if not all(name in text.worded and _is_intact(frame[name]) for name in unsure):
            frame = _read(text, text.worded | unsure)
    return _as_table(text, frame, last=True)


def _is_intact(column: pd.Series) -> bool:
    return column.dtype.kind == "i" or pd.api.types.infer_dtype(column) == "string"


def _read(text: Delimited, forced: Collection[str]) -> pd.DataFrame:
    # Given a path, pandas can read it on several threads.
    file = text.content if isinstance(text.content, Path) else _opened(text.content)
    frame: pd.DataFrame = pd.read_csv(file, **_arguments(text, forced))
    return frame


def read_pieces(text: Delimited, cells_each: int, worded: Collection[str]) -> Iterator[Table]:
    rows = max(cells_each // len(text.layout.names), 1)
    arguments = _arguments(text, text.worded | set(worded))
    with _opened(text.content) as file:
        with _reporting(text.source, text.encoding):
            frames = pd.read_csv(file, chunksize=rows, low_memory=False, **arguments)
            frame = next(frames, None)
        while frame is not None:
            with _reporting(text.source, text.encoding):
                following = next(frames, None)
            yield _as_table(text, frame, last=following is None)
            frame = following


def _unparsed(frame: pd.DataFrame) -> set[str]:
    return {str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "fi"}


def _as_table(text: Delimited, frame: pd.DataFrame, *, last: bool) -> Table:
    lines = frame.index.to_numpy(np.int64) + text.layout.skip + 1
    table = Table(
        text.source,
        frame.reset_index(drop=True),
        units=text.layout.units,
        decimal=text.decimal,
        lines=((text.source, lines),),
    ).noting(*text.notes)
    if not _unparsed(frame):
        return table
    extra = _remarks(table.frame, text.layout)
    if last:
        extra[len(frame) - _footer_rows(table.frame) :] = True
    if extra.any():
        count = f"{extra.sum()} lines of totals, comments or repeated names"
        table = table.noting(f"left out {count}, first line {lines[extra.argmax()]}.")
    return table.only(~extra)


def _remarks(frame: pd.DataFrame, layout: Layout) -> NDArray[np.bool_]:
    """Comment lines, and the header that a logger writes again at each restart."""
    found = np.zeros(len(frame), dtype=bool)
    first = frame.iloc[:, 0]
    if frame.shape[1] < 2 or first.dtype.kind != "O":
        return found
    lone = frame.iloc[:, 1].isna().to_numpy()
    if lone.any():
        comments = first[lone].astype(str).str.startswith("# ").to_numpy(bool, na_value=False)
        found[lone] = comments & frame[lone].iloc[:, 1:].isna().all(axis=1).to_numpy()
    if layout.header and frame.iloc[:, -1].dtype.kind == "O":
        again = frame.iloc[:, :2] == list(layout.header[:2])
        found |= again.all(axis=1).to_numpy()
    return found


def _footer_rows(frame: pd.DataFrame) -> int:
    """How many last rows are totals or a closing remark."""
    count = 0
    for back, row in enumerate(frame.iloc[-12:, :20].to_numpy(object)[::-1], 1):
        label = next((str(cell).strip() for cell in row if not pd.isna(cell)), None)
        if label is not None:
            if not _FOOTER.fullmatch(label):
                break
            count = back
    # Where such words also label data rows, they are a category and not a footer.
    earlier = frame.iloc[: len(frame) - count, 0].iloc[-200:]
    category = count >= 12 or any(_FOOTER.fullmatch(str(cell)) for cell in earlier)
    return 0 if category else count
