"""Writes the files of the formats workload to a new folder."""

import os
import sys

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet

ROWS = 200_000
random = np.random.default_rng(1)
folder = os.path.abspath(sys.argv[1])
os.makedirs(folder + ".part", exist_ok=True)
os.chdir(folder + ".part")


def numbers(rows, columns):
    return pl.DataFrame(random.normal(size=(rows, 1 + columns)).round(6), schema=["y"] + [f"x{i}" for i in range(columns)])


def moments(layout):
    return pl.Series(1000 * random.integers(10**9, 17 * 10**8, ROWS)).cast(pl.Datetime("ms")).dt.strftime(layout)


table = numbers(ROWS, 20)
for suffix, rows in ("gz", ROWS), ("zst", ROWS), ("bz2", ROWS // 4):
    with pa.output_stream(f"numbers.csv.{suffix}") as out:
        out.write(table[:rows].write_csv().encode())
for i, part in enumerate(table.iter_slices(1000)):
    part.write_csv(f"part-{i:03}.csv")

cities = ["Zürich", "Malmö", "São Paulo", "Oslo", "Paris", "Köln", "New York", "Rome"]
mixed = numbers(ROWS, 8).with_columns(pl.Series(f"city{i}", random.choice(cities, ROWS)) for i in range(6))
with open("utf16.csv", "w", encoding="utf-16") as out:
    out.write(mixed.write_csv())
book = openpyxl.Workbook(write_only=True)
sheet = book.create_sheet()
for row in [mixed.columns, *mixed[: ROWS // 10].iter_rows()]:
    sheet.append(row)
book.save("mixed.xlsx")
mixed = mixed.with_columns(pl.when(pl.Series(random.random(ROWS) > 0.1)).then(name) for name in mixed.columns[1:])
pyarrow.parquet.write_table(mixed.to_arrow(), "mixed.parquet")

amounts = (pl.Series(f"price{i}", [f"${v:,.2f}" for v in random.lognormal(7, 1, ROWS)]) for i in range(4))
numbers(ROWS, 0).with_columns(amounts).write_csv("amounts.csv")
numbers(ROWS, 0).with_columns(a=moments("%F"), b=moments("%F %T"), c=moments("%FT%TZ")).write_csv("dates.csv")
numbers(300, 10_000).write_csv("wide.csv")
numbers(10**6, 1).with_columns(user="u" + pl.Series(random.integers(0, 10**5, 10**6)).cast(pl.String)).write_csv("levels.csv")
os.rename(folder + ".part", folder)
