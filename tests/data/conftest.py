import openpyxl
import pytest

from aspect_jax.data.corpus import read_examples
from aspect_jax.data.options import ReadOptions
from aspect_jax.data.tables.reader import open_table


@pytest.fixture
def write_file(tmp_path):
    """Returns a function that writes text, bytes or a workbook ({sheet name: rows}) and returns the path."""

    def write_content(content, file_name="data.csv"):
        path = tmp_path / file_name
        if isinstance(content, dict):
            workbook = openpyxl.Workbook(write_only=True)
            for sheet_name, rows in content.items():
                sheet = workbook.create_sheet(sheet_name)
                for row in rows:
                    sheet.append(row)
            workbook.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def read_labels(write_file):
    """Returns a function that writes a file and reads it as {text: labels}."""

    def write_and_read(content, file_name="data.csv", **options):
        examples = read_examples(write_file(content, file_name), ReadOptions(**options))
        return {example.text: list(example.labels) for example in examples}

    return write_and_read


@pytest.fixture
def read_cells():
    """Returns a function that reads a table's header and rows."""

    def read(path, **options):
        with open_table(path, ReadOptions(**options)) as table:
            return [table.header, *(cells for _, cells in table.rows)]

    return read
