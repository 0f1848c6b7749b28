"""Read a table file with pandas, passing the user's options through."""

import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SPREADSHEET_SUFFIXES = ".xlsx", ".xlsm", ".xls", ".ods"


def read_table(path: Path, options: Mapping[str, Any]) -> Any:
    """Return the frame from ``pandas.read_csv``, or ``read_excel`` for a spreadsheet.

    The caller adds the file name and the name of its options argument to errors.
    """
    try:
        import pandas
    except ImportError as error:
        raise ImportError(
            f"Reading {path.name} requires pandas: pip install pandas"
        ) from error

    read, defaults = pandas.read_excel, dict[str, Any]()
    if not is_spreadsheet(path):
        read, defaults = pandas.read_csv, {"index_col": False, "skipinitialspace": True}
        if ".tsv" in map(str.lower, path.suffixes[-2:]) and "delimiter" not in options:
            defaults["sep"] = "\t"
        if "engine" not in options:  # Only the default engine takes these.
            defaults |= {"float_precision": "round_trip", "low_memory": False}
    with warnings.catch_warnings():
        # pandas only warns when it truncates a row.
        warnings.filterwarnings("error", "Length of header")
        try:
            return read(path, **{**defaults, **options})
        except pandas.errors.EmptyDataError:
            return pandas.DataFrame()
        except pandas.errors.ParserWarning as error:
            raise ValueError(
                f"A row has more fields than the header. {error}"
            ) from error
        except UnicodeError as error:
            raise ValueError(f"The text has another encoding: {error}.") from error
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"The file is damaged: {error}.") from error


def is_spreadsheet(path: Path) -> bool:
    """Tell whether the suffix of ``path`` selects ``pandas.read_excel``."""
    return path.suffix.lower() in _SPREADSHEET_SUFFIXES


def is_unnamed(column_name: Any) -> bool:
    """Tell whether pandas generated ``column_name`` for an empty header cell."""
    return isinstance(column_name, str) and column_name.startswith("Unnamed: ")


def describe_options(argument: str, path: Path, **examples: str) -> str:
    """List the pandas options for ``path`` that ``argument`` takes, for an error."""
    if is_spreadsheet(path):
        function, examples = "read_excel", {"sheet_name": "1 for the second sheet"}
    else:
        function = "read_csv"
        examples |= {
            "sep": '";" for semicolons ("\\t" for tabs)',
            "encoding": '"cp1252" or "utf-16"',
        }
    examples["decimal"] = '"," for decimal commas'
    examples["thousands"] = '"," for 1,200.5'
    examples["skiprows"] = "1 for a title or sep= line above the table"
    listed = "; ".join(f'"{name}": {example}' for name, example in examples.items())
    return f"{argument}={{...}} passes options to pandas.{function}, such as {listed}."
