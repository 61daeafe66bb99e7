"""The preset `accurate` beside the same transformer, with no tree, in PyTorch and in ONNX Runtime."""

import importlib
import importlib.util
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import numpy as np
from benchmarks.implementations import PREDICTION, TRAINING, call_by_name, measure_rates, register_benchmark
from benchmarks.measure import generate_distinct_examples
from benchmarks.worker import Worker

from aspect_jax.config import accurate_config, changed
from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import fit_task
from aspect_jax.studies.results import Results
from aspect_jax.studies.timing import create_epoch_runner
from aspect_jax.training.preparation import prepare_training

_PACKAGE_NAME = "aspect_jax"
_ONNX_FILES = {"ONNX Runtime": "model.onnx", "ONNX Runtime, int8": "model_quantized.onnx"}
_TRAINING_COUNT, _PREDICTION_COUNT, _ROUND_COUNT = 320, 800, 3


def create_tables(reviews: str, onnx_python: str | None = None) -> dict[str, Results]:
    """Returns the median rates of alternating rounds. `onnx_python` is an interpreter with ONNX Runtime."""
    examples = generate_distinct_examples(reviews, _PREDICTION_COUNT)
    onnx_python = onnx_python or (importlib.util.find_spec("onnxruntime") and sys.executable)
    samples, results = defaultdict(list), Results("Sentences/s")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker()) for name in (_PACKAGE_NAME, "PyTorch")}
        workers[_PACKAGE_NAME].call(_register_jax, examples)
        workers["PyTorch"].call(_register_torch, examples)
        for name, file_name in _ONNX_FILES.items() if onnx_python else ():
            workers[name] = stack.enter_context(Worker(onnx_python))
            texts = [example.text for example in examples]
            workers[name].call(call_by_name, "benchmarks.onnx_peer:register_prediction", file_name, texts)
        for _ in range(_ROUND_COUNT):
            for kind in (TRAINING, PREDICTION):
                for name, worker in workers.items():
                    samples[name, kind].append(worker.call(measure_rates, kind))
    rates = {key: np.median(values, axis=0).max() for key, values in samples.items() if values[0]}
    for (name, kind), rate in rates.items():
        results.add(name, kind, [rate], decimals=0)
        results.add(name, f"{kind}: {_PACKAGE_NAME} ÷ this", [rates[_PACKAGE_NAME, kind] / rate], decimals=2)
    return {"transformer": results}


def _register_jax(examples: list[Example]) -> None:
    """Without generated sentences, an epoch has the same texts as PyTorch's."""
    amounts = ("joined_ratio", "negated_ratio", "off_topic_ratio", "lexicon_count", "min_epoch_steps")
    config = changed(accurate_config(), {f"encoder.{name}": 0 for name in amounts})
    setup = prepare_training(config, examples[:_TRAINING_COUNT])
    register_benchmark(TRAINING, _TRAINING_COUNT, create_epoch_runner(setup, config))
    model, texts = (
        setup.create_model(setup.create_state(config).params),
        [example.text for example in examples],
    )
    register_benchmark(PREDICTION, len(texts), partial(model.predict_probabilities, texts))


def _register_torch(examples: list[Example]) -> None:
    minilm = importlib.import_module("benchmarks.minilm")  # It needs optional dependencies.
    model, texts = minilm.MiniLM(fit_task("auto", examples)), [example.text for example in examples]
    train_epoch = minilm.create_epoch_runner(model, examples[:_TRAINING_COUNT], epoch_count=1 + _ROUND_COUNT)
    register_benchmark(TRAINING, _TRAINING_COUNT, train_epoch)
    for batch_size in (16, 64):
        register_benchmark(PREDICTION, len(texts), partial(model.predict_probabilities, texts, batch_size))
