"""Test scores against the number of labels. A corpus's own labels stand in for a person who checks sheets."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.splits import normalize_text
from aspect_jax.inference.model import Model
from aspect_jax.inference.storage import (
    MODEL_FILE,
    load_model,
    load_record,
    save_model,
    serialize_json,
    write_files,
)
from aspect_jax.labeling.from_names import train_from_names
from aspect_jax.labeling.labeled_data import LabeledData
from aspect_jax.labeling.selection import RANDOM_SHARE, select_sentences
from aspect_jax.labeling.supervised import train_and_score
from aspect_jax.labeling.unlabeled import Review
from aspect_jax.studies.accuracy import add_score_row
from aspect_jax.studies.results import Results
from aspect_jax.training.evaluation import evaluate
from aspect_jax.training.loop import train
from aspect_jax.training.metrics import Scores, format_scores
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import split_sentences

logger = logging.getLogger(__name__)

METHOD_TITLES = {
    "names": "Aspect names and unlabeled texts",
    "labels": "Random labels only",
    "setfit": "SetFit on those labels",
    "random": "Random labels, names and unlabeled texts",
    "annotate": "Two rounds of annotate, names and unlabeled texts",
}

type Curves = dict[str, dict[int, list[Scores]]]
"""The scores of each seed, by method title and then by label count."""


@dataclasses.dataclass(frozen=True)
class LabelCountStudy:
    """Trains as `aspect-jax train` does, on parts of a training set's labels.

    Attributes:
        config: The config of every run, apart from its seed.
        splits: Only a peer sees dev.
        aspects: From `parse_aspects`.
        counts: The numbers of labels. The methods with unlabeled texts use only the largest.
        workdir: Holds each test score, and the models trained from names.
    """

    config: ConfigDict
    splits: Splits
    aspects: Mapping[str, Sequence[str]]
    counts: Sequence[int]
    workdir: Path

    def run_method(self, method: str, seed: int) -> None:
        """Saves the scores of `method`, a key of `METHOD_TITLES` that is not a peer."""
        config = changed(self.config, {"seed": seed})
        trainers: dict[str, tuple[Sequence[int], Callable[[ConfigDict, int], Model]]] = {
            "names": ([0], lambda config, _: self._train_from_names(config)),
            "labels": (self.counts, self._train_on_random_labels),
            "random": ([max(self.counts)], self._continue_with_random_labels),
            "annotate": ([max(self.counts)], self._continue_with_selected_labels),
        }
        counts, train_model = trainers[method]
        self._save_scores(
            method, seed, counts, lambda count: evaluate(train_model(config, count), self.splits.test)
        )

    def run_peer(self, method: str, seed: int, compute_scores: Callable[[str, Splits, int], Scores]) -> None:
        """Saves `compute_scores(encoder, splits, seed)`, for the same draws as the method "labels"."""

        def score_draw(count: int) -> Scores:
            splits = self.splits._replace(train=self._draw_examples(count, seed))
            return compute_scores(self.config.encoder.name, splits, seed)

        self._save_scores(method, seed, self.counts, score_draw)

    def read_curves(self) -> Curves:
        """Returns every saved score."""
        curves: Curves = {}
        for method, title in METHOD_TITLES.items():
            scores = defaultdict(list)
            for path in sorted(self.workdir.glob(f"scores/{method}-*.json")):
                scores[int(path.stem.split("-")[1])].append(load_record(path, path.name))
            if scores:
                curves[title] = dict(sorted(scores.items()))
        return curves

    def _save_scores(
        self, method: str, seed: int, counts: Sequence[int], compute_scores: Callable[[int], Scores | None]
    ) -> None:
        for count in counts:
            path = self.workdir / "scores" / f"{method}-{count}-{seed}.json"
            if not path.exists():
                scores = compute_scores(count)
                logger.info("%s: %s", path.stem, format_scores(scores))
                write_files(path.parent, {path.name: serialize_json(scores)})

    def _draw_examples(self, count: int, seed: int) -> list[Example]:
        indices = np.random.default_rng(seed).permutation(len(self.splits.train))[:count]
        return [self.splits.train[index] for index in indices]

    def _train_on_random_labels(self, config: ConfigDict, count: int) -> Model:
        """Omits the scoring runs, which change no label of the final model."""
        return train(config, splits=Splits(self._draw_examples(count, config.seed), [], [])).model

    def _train_from_names(self, config: ConfigDict) -> Model:
        directory = self.workdir / f"names-{config.seed}"
        if not (directory / MODEL_FILE).exists():
            reviews = [Review(example.text) for example in self.splits.train]
            save_model(train_from_names(config, reviews, self.aspects).model, directory, {})
        return load_model(directory)

    def _continue_with_random_labels(self, config: ConfigDict, count: int) -> Model:
        """Holds out as few labels as a sheet does, so that only the choice of texts differs."""
        examples = self._draw_examples(count, config.seed)
        unscored_texts = {normalize_text(text) for text, *_ in examples[round(RANDOM_SHARE * count) :]}
        return self._continue_training(config, LabeledData(examples, uncertain_texts=unscored_texts))

    def _continue_with_selected_labels(self, config: ConfigDict, count: int) -> Model:
        labeled = {repair_text(example.text).strip(): example for example in self.splits.train}
        # `annotate` would select a part of a longer text, which has no labels of its own.
        reviews = [Review(text) for text in labeled if len(split_sentences(text)) == 1]
        examples, uncertain_texts = list[Example](), set[str]()

        def annotate(model: Model, sheet_size: int) -> None:
            texts, _, is_random = select_sentences(model, reviews, sheet_size, config.seed)
            examples.extend(labeled[text] for text in texts)
            uncertain_texts.update(normalize_text(labeled[text].text) for text in compress(texts, ~is_random))

        annotate(first_model := self._train_from_names(config), count // 2)
        annotate(
            train(config, splits=Splits(examples, [], []), initial_model=first_model).model,
            count - count // 2,
        )
        return self._continue_training(config, LabeledData(examples, uncertain_texts=uncertain_texts))

    def _continue_training(self, config: ConfigDict, data: LabeledData) -> Model:
        texts, first_model = [example.text for example in self.splits.train], self._train_from_names(config)
        return train_and_score(config, data, initial_model=first_model, unlabeled_texts=texts).model


def create_label_count_table(curves: Curves) -> Results:
    """Returns a row for each method and label count."""
    results = Results("Test")
    for title, runs_by_count in curves.items():
        for count, runs in runs_by_count.items():
            add_score_row(results, f"{title}: {count} labels", runs)
    return results
