"""The docs' code runs, and their signatures, defaults and links match the project."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import aspect_jax
from aspect_jax.config import (
    accurate_config,
    changed,
    default_config,
    few_labels_config,
    flatten_config,
    recipe_config,
)
from aspect_jax.data.options import OPTION_DESCRIPTIONS
from aspect_jax.training import preparation
from aspect_jax.training.preset_selection import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

SMOKE_TEST_PAGES = ("api.md", "tutorial.md")

# What each page's program must have computed, in addition to its own assertions.
RESULT_CHECKS = {
    "README.md": lambda names: names["nodes"].any(axis=2).tolist() == names["node_mask"].tolist(),
    "tutorial.md": lambda names: names["accuracy"] > 0.5,
    "research.md": lambda names: (
        names["gated_metrics"]["epochs"][-1]["loss"] < names["gated_metrics"]["epochs"][0]["loss"]
    ),
    "reviews.md": lambda names: "taste" in names["classifier"].classes_,
}


@pytest.fixture
def small_offline_preset(monkeypatch, transformer_directory):
    changes = {"encoder.name": transformer_directory, "model.hidden_dim": 4, "train.epochs": 1}
    changes |= {"encoder.lexicon_count": 10, "encoder.min_epoch_steps": 0}
    for preset in ("accurate", "few-labels"):
        monkeypatch.setitem(PRESETS, preset, lambda: changed(accurate_config(), changes))
    monkeypatch.setattr(preparation, "load_pretrained_embeddings", lambda *_: None)


@pytest.mark.usefixtures("small_offline_preset", "unoptimized_compilation")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(name, marks=[pytest.mark.smoke] * (name in SMOKE_TEST_PAGES))
        for name in sorted(TEXTS)
        if PYTHON_BLOCK.search(TEXTS[name])
    ],
)
def test_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for match in PYTHON_BLOCK.finditer(TEXTS[page]):
        blank_lines = "\n" * TEXTS[page].count(
            "\n", 0, match.start(1)
        )  # Tracebacks then show the page's lines.
        exec(compile(blank_lines + match[1], PAGES[page], "exec"), names)
    if check := RESULT_CHECKS.get(page):
        assert check(names)


@pytest.mark.parametrize(
    ("name", "arguments"), re.findall(r"^### `([\w.]+)\((.*)\)`$", TEXTS["api.md"], re.MULTILINE)
)
def test_api_page_signature_matches_code(name, arguments):
    signature = inspect.signature(pkgutil.resolve_name(name if "." in name else f"aspect_jax:{name}"))
    expected = [
        parameter.name
        if parameter.default is parameter.empty
        else f"{parameter.name}={getattr(parameter.default, '__name__', repr(parameter.default))}"
        for parameter in signature.parameters.values()
        if parameter.name not in ("parent", "name") or name != "TreeEncoder"
    ]
    assert [argument for argument in arguments.split(", ") if argument not in ("*", "")] == expected


def test_api_page_names_every_export():
    assert {name for name in aspect_jax.__all__ if f"`{name}" not in TEXTS["api.md"]} == set()


def test_config_page_matches_defaults():
    def parse_cell(text):
        special = {
            "": None,
            "false": False,
            "By backend": None,
            "Empty": "",
            "MiniLM": accurate_config().encoder.name,
            "E5": few_labels_config().encoder.name,
            "MiniLM's table": recipe_config().data.vectors,
        }
        return (
            special[text] if text in special else text.strip("`") if "`" in text else ast.literal_eval(text)
        )

    rows = re.findall(
        r"^\| `([\w.]+)` \|(.*?)\|(.*?)\|(.*?)\|(.*?)\|",
        TEXTS["config.md"].split("## Config files")[0],
        re.MULTILINE,
    )
    documented = {
        name: tuple(parse_cell(cell.strip() or cells[0].strip()) for cell in cells) for name, *cells in rows
    }
    presets = [flatten_config(create_config()) for create_config in PRESETS.values()]
    assert documented == {
        name: (value, *(preset[name] for preset in presets))
        for name, value in flatten_config(default_config()).items()
        if name.removeprefix("data.") not in OPTION_DESCRIPTIONS
    }


def test_data_page_matches_option_descriptions():
    rows = [f"| `--{name.replace('_', '-')}` | {text} |" for name, text in OPTION_DESCRIPTIONS.items()]
    assert "\n".join(rows) in TEXTS["data.md"]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PYTHON_BLOCK.sub("", TEXTS[page])):
        path = PAGES[page].parent / (target or page)
        assert path.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXTS[path.name], re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
