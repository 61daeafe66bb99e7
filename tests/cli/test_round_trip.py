"""Seeded property tests: a random table reads back cell for cell, before and after `predict`."""

import csv
import json
import random
from pathlib import Path

import openpyxl
import pytest

from aspect_jax.cli.table_prediction import predict_table
from aspect_jax.data.tables.reader import open_table
from aspect_jax.inference.storage import load_model

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")

TABLES_PER_FORMAT = 10
PHRASES_BY_ENCODING = {
    "cp1252": ["Le dîner était déjà froid", "we’re très satisfaits, café à 5 €"],
    "cp1250": ["Zupa była zimna", "obsługa bardzo niemiła, świeże śledzie"],
    "cp1251": ["Суп был холодный", "официант очень грубый"],
    "cp932": ["スープが冷めていました", "店員さんはとても親切です"],
    "utf-8": ["🙂 好吃", "a\u2028b", "naïve"],
    "utf-8-sig": ["Привет", "٣ نجوم"],
    "utf-16": ["çok güzel", "🍺"],
}
CELL_FRAGMENTS = [*" ,;|\t\n\"'(<&\\", "\r\n", '""', "007", "4,5", "N/A", "soup", "_x1080_", "{}", "text"]
FILE_FORMATS = [
    *(("csv", delimiter, encoding) for delimiter in ",;\t|" for encoding in PHRASES_BY_ENCODING),
    *((suffix, "\t", "utf-8") for suffix in ("tsv", "txt", "jsonl", "json", "xlsx")),
]


@pytest.fixture(scope="module")
def model():
    return load_model(Path(__file__).parents[1] / "inference/format_2/run")


def create_random_rows(rng, phrases):
    header = ["text", *rng.sample(["id", "Name", "Price, EUR", "when", "a b"], rng.randrange(4))]
    rng.shuffle(header)
    fragments = [*CELL_FRAGMENTS, *phrases * 3]
    rows = [
        ["".join(rng.choices(fragments, k=rng.randrange(6))) for _ in header]
        for _ in range(rng.randrange(12))
    ]
    return [header, *rows, [" ".join(phrases)] * len(header)]


def write_rows(path, rows, delimiter, encoding, rng):
    records = [json.dumps(dict(zip(rows[0], row, strict=True)), ensure_ascii=False) for row in rows[1:]]
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append([cell.replace("\r", "_x000D_") or None for cell in row])
        workbook.save(path)
    elif path.suffix.startswith(".json"):
        path.write_text("\n".join(records) if path.suffix == ".jsonl" else f"[{','.join(records)}]", encoding)
    else:
        quoting, terminator = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=terminator).writerows(rows)


def read_strings(path):
    with open_table(path) as table:
        return [table.header, *([str(cell or "") for cell in cells] for _, cells in table.rows)]


@pytest.mark.parametrize(("suffix", "delimiter", "encoding"), FILE_FORMATS)
def test_random_table_keeps_every_cell(tmp_path, model, suffix, delimiter, encoding):
    rng, input_path = random.Random(suffix + delimiter + encoding), tmp_path / f"in.{suffix}"
    for _ in range(TABLES_PER_FORMAT):
        rows = create_random_rows(rng, PHRASES_BY_ENCODING[encoding])
        write_rows(input_path, rows, delimiter, encoding, rng)
        assert read_strings(input_path) == rows
        output_path = tmp_path / f"out.{rng.choice(['csv', 'tsv', 'xlsx', 'jsonl'])}"
        with open_table(input_path) as table:
            predict_table(model, table, output_path)
        assert [row[: len(rows[0])] for row in read_strings(output_path)] == rows
