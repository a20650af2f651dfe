"""Reading files: delimited text, archives of it, workbooks and Parquet."""

import bz2
import csv
import gzip
import lzma
import zlib
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy from bs4.dammit import UnicodeDammit
lazy from pyarrow import parquet
lazy from python_calamine import CalamineError, CalamineWorkbook

from sp_strategy.core.errors import InputError, check_choice, format_name_list
from sp_strategy.inputs.delimited import Grid, split_text
from sp_strategy.inputs.header import TOP_ROW_COUNT, Header, find_header
from sp_strategy.inputs.names import normalize_text
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.table import format_cell_text

MAX_FILE_BYTES = 1_000_000_000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".bz2", ".xz", ".zip", *_WORKBOOK_SUFFIXES, *_PARQUET_SUFFIXES)
_FALLBACK_ENCODING = "windows-1252"
_PARQUET_BATCH_COLUMN_COUNT = 500


def read_file(path: Path, options: ReadOptions, source_name: str, is_raw: bool) -> Grid | pd.DataFrame:
    """Read a file in the format that its suffix names.

    Args:
        path: The file.
        options: The read options.
        source_name: The file's name in messages.
        is_raw: Whether to look for no header, and return every row as data.

    Returns:
        A frame for a Parquet file, and otherwise the cells.
    """
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            raise InputError(f"{source_name}: this is a directory; give one file, or use load_universe")
        _check_file_size(path.stat().st_size, source_name)
        if suffix in _PARQUET_SUFFIXES:
            return _read_parquet(path)
        if suffix in _WORKBOOK_SUFFIXES:
            return _read_sheet(path, options.sheet, source_name, is_raw)
        return _read_text(path, options, source_name, is_raw)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{source_name}: no such file; check the path") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source_name}: byte {error.start:,} is not valid in the encoding {options.encoding}; "
            "set encoding to the one that the file was saved in"
        ) from None
    except (OSError, ValueError, EOFError, csv.Error, zlib.error, lzma.LZMAError, BadZipFile) as error:
        raise _make_unreadable_error(source_name, error) from error


def _make_unreadable_error(source_name: str, error: Exception) -> InputError:
    cause = normalize_text(getattr(error, "strerror", None) or str(error))[:120]
    fix = "check the file, and that its suffix fits its format"
    return InputError(f"{source_name}: cannot be read ({cause}); {fix}")


def _check_file_size(byte_count: int, source_name: str) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"{source_name}: the file is past the limit of {MAX_FILE_BYTES:,} bytes; split it")


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read columns in batches and free each as it is converted, which saves most of the memory."""
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        schema = file.schema_arrow
        batches = (
            file.read(schema.names[start : start + _PARQUET_BATCH_COLUMN_COUNT], use_threads=False)
            for start in range(0, len(schema), _PARQUET_BATCH_COLUMN_COUNT)
        )
        table = pa.Table.from_arrays([column for batch in batches for column in batch.columns], schema=schema)
    frame = table.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    pa.default_memory_pool().release_unused()
    return frame


def _read_text(path: Path, options: ReadOptions, source_name: str, is_raw: bool) -> Grid:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    _check_file_size(len(content), source_name)
    hint = ""
    if options.encoding:
        text = content.decode(options.encoding)
    else:
        decoded = UnicodeDammit(content, user_encodings=["utf-8", _FALLBACK_ENCODING])
        text = decoded.unicode_markup or ""
        if decoded.original_encoding == _FALLBACK_ENCODING:
            hint = "the text was read as Windows-1252; set encoding if its names look wrong"
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError(f"{source_name}: the file is empty; export the data again")
    return split_text(text, options.separator, source_name, is_raw)._replace(hint=hint)


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1 or Path(names[0]).suffix.lower() in (*_WORKBOOK_SUFFIXES, *_PARQUET_SUFFIXES):
            contents = format_name_list(names) or "nothing"
            raise InputError(f"{path}: it holds {contents}, not one text file; unpack it")
        return archive.open(names[0])


_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}


def _read_sheet(path: Path, sheet: str | int | None, source_name: str, is_raw: bool) -> Grid:
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet_names = workbook.sheet_names
        if isinstance(sheet, int) and str(sheet) not in sheet_names and 1 <= sheet <= len(sheet_names):
            sheet = sheet_names[sheet - 1]
        if sheet is not None:
            check_choice(f"sheet of {source_name}", str(sheet), sheet_names)
            sheet_names = [str(sheet)]
        for name in sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            top_rows = [[format_cell_text(cell) for cell in row] for row in rows[:TOP_ROW_COUNT]]
            if any(map(any, top_rows)):
                break
        else:
            raise InputError(f"{source_name}: the sheet is empty; set sheet to one that holds the data")
    except CalamineError as error:
        raise _make_unreadable_error(source_name, error) from error
    header = Header(0, []) if is_raw else find_header(top_rows)
    columns = [pd.Series(cells, dtype=object) for cells in zip(*rows[header.row_count :], strict=True)]
    hint = ""
    if len(sheet_names) > 1:
        hint = f"only the sheet {name!r} was read; set sheet to any of {format_name_list(sheet_names, 20)}"
    return Grid(header, columns, np.arange(header.row_count, len(rows)) + 1, hint=hint)
