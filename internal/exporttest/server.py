"""Answers each JSON request on standard input with one line: the columns of the result, as text, or an error."""
import json
import sqlite3
import sys

import numpy
import onnx
import onnxruntime


def format_cell(value):
    return "" if value is None else str(value)


def run_onnx(path, columns):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {}
    for declared in session.get_inputs():
        cells = columns[declared.name]
        if declared.type == "tensor(string)":
            feeds[declared.name] = numpy.array(cells, dtype=object)
        else:
            feeds[declared.name] = numpy.array([float(cell or "nan") for cell in cells], dtype=numpy.float64)
    names = [output.name for output in session.get_outputs()]
    return {name: [format_cell(v) for v in values.ravel().tolist()] for name, values in zip(names, session.run(None, feeds))}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def run_sql(query, table, columns, typed):
    """A typed table has numbers and NULL where it can. An untyped one holds text, as an imported CSV file does."""
    database = sqlite3.connect(":memory:")
    affinity = "NUMERIC" if typed else "TEXT"
    database.execute(f"CREATE TABLE {quote(table)} ({', '.join(quote(name) + ' ' + affinity for name in columns)})")
    rows = [[cell or None if typed else cell for cell in row] for row in zip(*columns.values())]
    database.executemany(f"INSERT INTO {quote(table)} VALUES ({', '.join('?' * len(columns))})", rows)
    cursor = database.execute(query)
    rows = cursor.fetchall()
    return {column[0]: [format_cell(row[i]) for row in rows] for i, column in enumerate(cursor.description)}


for line in sys.stdin:
    request = json.loads(line)
    try:
        if request["Query"]:
            response = {"Columns": run_sql(request["Query"], request["Table"], request["Columns"], request["Typed"])}
        else:
            response = {"Columns": run_onnx(request["Model"], request["Columns"])}
    except Exception as error:
        response = {"Error": repr(error)}
    print(json.dumps(response), flush=True)
