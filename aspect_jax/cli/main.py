"""The arguments of `aspect-jax`. JAX is imported only when a command runs, so that --help is immediate."""

import argparse
import importlib
import os
from collections.abc import Sequence
from typing import Any

from aspect_jax import __version__
from aspect_jax.cli.console import format_flag, handle_cli_errors
from aspect_jax.data.options import DEFAULT_OPTIONS, OPTION_DESCRIPTIONS

_TABLE_OPTIONS = ("text_column", "tree_column", "encoding", "delimiter", "quoting", "sheet", "skip_bad_rows")
_MODEL_HELP = "a model directory"
_TEXTS_HELP = "a CSV, TSV, xlsx, JSON Lines or text file, or - for standard input"
_LABELED_DATA_HELP = (
    "a labeled file, a directory of train, dev and test files, or a corpus: sample, sst or mams"
)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command in `argv`, by default the process's arguments."""
    arguments = _create_parser().parse_args(argv)
    for name in ("data", "model", "out", "unlabeled"):  # A shell does not expand `--out=~/file`.
        if path := getattr(arguments, name, None):
            setattr(arguments, name, os.path.expanduser(path))  # noqa: PTH111
    with handle_cli_errors(quiet=arguments.quiet):
        # Not `__lazy_modules__`, which would leave --help slow before Python 3.15.
        importlib.import_module("aspect_jax.cli.commands").run_command(arguments)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "aspect-jax", description="Classifies the aspects and ratings of reviews."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str, summary: str, read_options: Sequence[str], **positionals: str
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary.capitalize() + ".")
        for positional, description in positionals.items():
            subparser.add_argument(positional, help=description)
        subparser.add_argument("--quiet", action="store_true", help="show warnings and errors only")
        subparser.add_argument(
            "--cell-module",
            metavar="MODULE",
            help="a .py file or module to run first, which registers a custom cell",
        )
        group = subparser.add_argument_group("reading the file (needed only where it is ambiguous)")
        for option in read_options:
            is_switch = getattr(DEFAULT_OPTIONS, option) is False
            kind: dict[str, Any] = {"action": "store_true"} if is_switch else {"metavar": "TEXT"}
            group.add_argument(format_flag(option), help=OPTION_DESCRIPTIONS[option], **kind)
        return subparser

    all_options = list(OPTION_DESCRIPTIONS)
    train = add_command(
        "train",
        "learn from reviews, with labels or with named aspects",
        all_options,
        data=_LABELED_DATA_HELP + ". With --aspect, a file needs no labels",
    )
    train.add_argument("more_data", nargs="*", help="more files")
    train.add_argument("--out", required=True, metavar="DIRECTORY", help="the model directory to write")
    train.add_argument(
        "--aspect",
        dest="aspects",
        action="append",
        metavar="NAME[=WORDS]",
        help='train without labels, on this aspect; repeat for each, as in --aspect "room=bed,bathroom"',
    )
    train.add_argument(
        "--sentiment-model", metavar="MODEL", help="with --aspect: a Hugging Face name or a directory"
    )
    train.add_argument(
        "--from", dest="initial_model", metavar="MODEL", help="continue from this model directory"
    )
    train.add_argument(
        "--unlabeled", metavar="FILE", help="also learn from these reviews, which have no labels"
    )
    train.add_argument(
        "--no-refit", action="store_true", help="save the scored model, and do not train again on all labels"
    )
    train.add_argument("--task", help="aspect, rating, pair or multi; by default, inferred from the labels")
    train.add_argument(
        "--preset",
        choices=["accurate", "few-labels", "fast"],
        help="accurate and few-labels fine-tune a transformer, and by default the number of labels "
        "selects one of them; fast uses static word vectors",
    )
    train.add_argument(
        "--encoder", metavar="MODEL", help="the transformer: a Hugging Face name or a directory"
    )
    train.add_argument(
        "--vectors", help="selects fast, with a GloVe or word2vec text file, a Hugging Face model, or none"
    )
    train.add_argument("--trees", help="clause (the default), balanced, spacy or spacy:MODEL")
    train.add_argument("--epochs", type=int, help="the maximum number of passes over the data")
    train.add_argument("--seed", type=int)
    train.add_argument("--workdir", metavar="DIRECTORY", help="keep checkpoints here, and resume from them")
    train.add_argument("--no-baselines", action="store_true", help="skip the tf-idf and majority scores")
    train.add_argument(
        "--set", action="append", default=[], metavar="FIELD=VALUE", help="any field of the config"
    )

    suggest = add_command("suggest", "propose aspects for `train --aspect`", _TABLE_OPTIONS, data=_TEXTS_HELP)
    suggest.add_argument("--count", type=int, default=8, help="the most aspects; by default, 8")
    suggest.add_argument("--encoder", metavar="MODEL", help="as in train")

    annotate = add_command(
        "annotate",
        "write a sheet of the sentences that are most worth labeling",
        _TABLE_OPTIONS,
        model=_MODEL_HELP,
        data=_TEXTS_HELP,
    )
    annotate.add_argument(
        "--out", default="to_label.xlsx", metavar="FILE", help="a new workbook; by default, to_label.xlsx"
    )
    annotate.add_argument("--count", type=int, default=100, help="the number of sentences; by default, 100")
    annotate.add_argument("--seed", type=int, default=0)

    evaluate = add_command(
        "evaluate",
        "score a model on labeled reviews",
        all_options,
        model=_MODEL_HELP,
        data=_LABELED_DATA_HELP,
    )
    evaluate.add_argument("--json", action="store_true", help="print only the scores, as JSON")

    predict = add_command(
        "predict",
        "add predictions to every row of a table",
        _TABLE_OPTIONS,
        model=_MODEL_HELP,
        data=_TEXTS_HELP,
    )
    predict.add_argument("--out", default="-", metavar="FILE", help="by default, standard output")
    predict.add_argument(
        "--format", choices=["csv", "tsv", "xlsx", "jsonl"], help="by default, the suffix of --out"
    )
    predict.add_argument("--by-sentence", action="store_true", help="write one row for each sentence")

    explain = add_command(
        "explain", "show a text's tree, with each phrase's prediction", (), model=_MODEL_HELP, text="a review"
    )
    explain.add_argument(
        "--svg", "--out", dest="out", metavar="FILE", help="also draw the tree in this SVG file"
    )

    report = add_command(
        "report", "summarize reviews in one web page", _TABLE_OPTIONS, model=_MODEL_HELP, data=_TEXTS_HELP
    )
    report.add_argument("--out", default="report.html", metavar="FILE", help="by default, report.html")
    report.add_argument("--title", help="by default, the file's name")
    report.add_argument(
        "--date-column", metavar="NAME", help="for trends; by default, the only column of dates. Or `none`"
    )
    report.add_argument("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 03/04/26")
    report.add_argument("--segment-column", metavar="NAME", help="compare its values, such as branches")
    report.add_argument(
        "--rating-column", metavar="NAME", help="the reviews' stars; by default, found by its name. Or `none`"
    )
    for subparser in (predict, report):
        subparser.add_argument(
            "--any-language", action="store_true", help="also label texts that the model seems unable to read"
        )
    for subparser in (predict, explain, report):
        subparser.add_argument(
            "--overwrite", action="store_true", help="replace a file that this command did not write"
        )
    return parser
