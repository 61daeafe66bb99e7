"""The transformer baseline for accuracy and prediction speed: MiniLM, fine-tuned in PyTorch."""

import copy
import math
import time
from collections.abc import Callable
from itertools import batched

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from aspect_jax.config import DEFAULT_VECTORS
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import Predictions
from aspect_jax.studies.accuracy import PREDICTION_RATE, TRAINING_TIME, compute_complaint_scores
from aspect_jax.training.metrics import Scores, compute_scores, get_main_metric_name

_PREDICTION_BATCH_SIZE = 64
_HEAD_LEARNING_RATE = 2e-3
_WARMUP_SHARE = 0.08


class MiniLM(torch.nn.Module):
    """A linear head on the mean of the token states."""

    def __init__(self, task: Task):
        super().__init__()
        self.task, self.tokenizer = task, AutoTokenizer.from_pretrained(DEFAULT_VECTORS)
        self.encoder = AutoModel.from_pretrained(DEFAULT_VECTORS)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, math.prod(task.logit_shape))

    def forward(self, texts: list[str]) -> torch.Tensor:
        """Returns [texts, heads, classes] logits."""
        tokens = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        mask = tokens["attention_mask"][..., None]
        pooled = (self.encoder(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
        return self.head(pooled).view(-1, *self.task.logit_shape)

    @torch.inference_mode()
    def predict_probabilities(
        self, texts: list[str], batch_size: int = _PREDICTION_BATCH_SIZE
    ) -> Predictions:
        """Returns a prediction for each of `texts`. It batches them by length, to minimize padding."""
        self.eval()
        order = np.argsort(list(map(len, texts)))
        logits = [self([texts[i] for i in indices]) for indices in batched(order, batch_size)]
        return Predictions.from_probabilities(
            self.task, torch.cat(logits).softmax(-1).numpy()[order.argsort()]
        )

    def evaluate(self, examples: list[Example]) -> Scores:
        """Returns the scores on `examples`."""
        predictions = self.predict_probabilities([example.text for example in examples])
        return compute_scores(self.task, examples, predictions.decode_labels())


def compute_test_scores(task: Task, splits: Splits, seed: int) -> Scores:
    """Fine-tunes MiniLM, and returns its test scores, training time and prediction throughput."""
    model, training_seconds = fine_tune(task, splits, seed)
    texts = [example.text for example in splits.test]
    times = {TRAINING_TIME: training_seconds, PREDICTION_RATE: measure_throughput(texts, task)}
    predictions = model.predict_probabilities(texts)
    scores = compute_scores(task, splits.test, predictions.decode_labels())
    return scores | times | compute_complaint_scores(predictions, splits.test)


def measure_throughput(texts: list[str], task: Task) -> float:
    """Returns the texts per second of prediction on `texts`, excluding loading and one warm-up batch."""
    model = MiniLM(task)
    model.predict_probabilities(texts[:_PREDICTION_BATCH_SIZE])
    start_time = time.perf_counter()
    model.predict_probabilities(texts)
    return len(texts) / (time.perf_counter() - start_time)


def fine_tune(task: Task, splits: Splits, seed: int, epoch_count: int = 6) -> tuple[MiniLM, float]:
    """Fine-tunes MiniLM. Returns the model of the best epoch on dev, and the training time in seconds."""
    start_time = time.perf_counter()
    torch.manual_seed(seed)
    model, best_score, best_weights = MiniLM(task), -math.inf, None
    train_epoch = create_epoch_runner(model, splits.train, epoch_count, seed)
    for _ in range(epoch_count):
        train_epoch()
        dev_score = model.evaluate(splits.dev)[get_main_metric_name(task.name)]
        if dev_score > best_score:
            best_score, best_weights = dev_score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    return model, time.perf_counter() - start_time


def create_epoch_runner(
    model: MiniLM,
    examples: list[Example],
    epoch_count: int,
    seed: int = 0,
    learning_rate: float = 1e-4,
    batch_size: int = 16,
) -> Callable[[], None]:
    """Returns a function that trains the next epoch. The defaults were selected on SemEval's dev set.

    Args:
        model: The model to update.
        examples: The training set.
        epoch_count: The length of the learning rate schedule.
        seed: Determines the shuffling.
        learning_rate: The transformer's peak rate.
        batch_size: Texts in a step.
    """
    torch.set_flush_denormal(True)
    text_indices, targets = model.task.encode_targets(examples)
    texts, rng = [examples[index].text for index in text_indices], np.random.default_rng(seed)
    model.encoder.get_input_embeddings().requires_grad_(False)
    parameter_groups = [
        {"params": model.encoder.parameters()},
        {"params": model.head.parameters(), "lr": _HEAD_LEARNING_RATE},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, learning_rate, fused=True)
    steps_per_epoch = math.ceil(len(texts) / batch_size)
    step_count = steps_per_epoch * epoch_count
    schedule = get_linear_schedule_with_warmup(optimizer, int(_WARMUP_SHARE * step_count), step_count)
    lengths = np.array(list(map(len, texts)))

    def train_epoch() -> None:
        model.train()
        # Sorting by noisy length keeps padding low, and varies the batches between epochs.
        batches = np.array_split(np.argsort(lengths * rng.uniform(0.8, 1.2, len(texts))), steps_per_epoch)
        for batch_index in rng.permutation(steps_per_epoch):
            indices = batches[batch_index]
            logits, labels = model([texts[i] for i in indices]), torch.tensor(targets[indices]).long()
            loss_sum = torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, reduction="sum")
            (loss_sum / len(indices)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()

    return train_epoch
