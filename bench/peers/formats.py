"""Reads the files of the formats workload. Each peer is told what descent must infer, and gives the sum of y."""

import os

import polars as pl
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from harness import serve
from python_calamine import CalamineWorkbook


def with_polars(path):
    name = os.path.basename(path)
    if name.endswith(".parquet"):
        table = pl.read_parquet(path).with_columns(pl.col(pl.String).cast(pl.Categorical))
    else:
        options = {"utf16.csv": {"encoding": "utf-16"}, "levels.csv": {"schema_overrides": {"user": pl.Categorical}}}
        table = pl.read_csv(path, infer_schema_length=10, **options.get(name, {}))
    if name == "amounts.csv":
        table = table.with_columns(pl.col(pl.String).str.strip_prefix("$").str.replace_all(",", "", literal=True).cast(pl.Float64))
    return table["y"].sum


def with_pyarrow(path):
    if path.endswith(".parquet"):
        table = pyarrow.parquet.read_table(path, read_dictionary=[f"city{i}" for i in range(6)])
    else:
        options = pyarrow.csv.ConvertOptions(auto_dict_encode=True, auto_dict_max_cardinality=10**7)
        table = pyarrow.csv.read_csv(path, convert_options=options)
    return lambda: pyarrow.compute.sum(table["y"]).as_py()


def with_calamine(path):
    """Parse the sheet, but make its Python objects off the clock."""
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0)
    return lambda: sum(row[0] for row in sheet.to_python()[1:])


serve(with_polars, with_pyarrow, with_calamine)
