import subprocess
import sys
import zipfile

import pytest

from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_WORDS

RESOURCE_LIMITED_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from aspect_jax.data.corpus import read_examples
from aspect_jax.errors import InputError
try:
    read_examples(sys.argv[1])
except InputError as error:
    print(error)
"""
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
OVERSIZED_INPUTS = {
    "words.tsv": (lambda: f"text\trating\n{'a ' * 400_000}\t1\n", "limit of 20,000"),
    "words.txt": (lambda: f"(1 {'(2 a) ' * 200_000})", "exceeds the limit of 20,000 words"),
    "words.xml": (lambda: f"<sentence><text>{'好' * 30_000}</text></sentence>", "limit of 20,000"),
    "nesting.txt": (lambda: "(1 " * 1_000_000, "limit of 100,000"),
    "nesting.jsonl": (lambda: '{"text": ' + "[" * 1_000_000, "line 1: expected a JSON object"),
    "cell.csv": (lambda: f"text,rating\n{'a' * 2_000_000},1\n", "limit of 1,000,000"),
    "cell.jsonl": (lambda: f'{{"text": "{"a" * 2_000_000}"}}', "limit of 1,000,000"),
    "cell.xml": (lambda: f"<sentence><text>{'a' * 2_000_000}", "limit of 1,000,000"),
    "line.txt": (lambda: "(" * 11_000_000, "limit of 10,000,000"),
    "aspects.tsv": (
        lambda: "text\taspect\n" + "".join(f"a\tx{index}\n" for index in range(1001)),
        "1,001 distinct",
    ),
    "ratings.tsv": (
        lambda: "text\trating\n" + "".join(f"a\tx{index}\n" for index in range(1001)),
        "1,001 distinct",
    ),
    "entities.xml": (lambda: f'<!DOCTYPE s [<!ENTITY e0 "ha">{NESTED_ENTITIES}]><s>&e10;</s>', "not allowed"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_AS")
@pytest.mark.parametrize("file_name", OVERSIZED_INPUTS)
def test_read_examples_rejects_oversized_input_within_resource_limits(write_file, file_name):
    create_content, message = OVERSIZED_INPUTS[file_name]
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, write_file(create_content(), file_name)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert file_name in result.stdout
    assert message in result.stdout


def test_read_examples_accepts_text_of_max_words(read_labels):
    text = " ".join("a" * MAX_WORDS)
    assert read_labels(f"text,rating\n{text},1\n") == {text: [(None, "1")]}


def test_read_examples_rejects_workbook_with_xml_entities(write_file, read_labels, tmp_path):
    valid_path = write_file({"Sheet": [["text", "rating"], ["a", 1]]}, "valid.xlsx")
    with zipfile.ZipFile(valid_path) as original, zipfile.ZipFile(tmp_path / "modified.zip", "w") as modified:
        for member in original.namelist():
            entity = b'<!DOCTYPE worksheet [<!ENTITY a "ha">]><worksheet'
            modified.writestr(member, original.read(member).replace(b"<worksheet", entity))
    with pytest.raises(InputError, match="not a readable xlsx"):
        read_labels((tmp_path / "modified.zip").read_bytes(), "a.xlsx")
