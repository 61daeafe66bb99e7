"""MiniLM in ONNX Runtime, from texts to mean token states."""

import json
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import onnxruntime
from benchmarks.implementations import PREDICTION, register_benchmark
from huggingface_hub import hf_hub_download

from aspect_jax.data.embeddings import create_tokenizer

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_BATCH_SIZES = (8, 32)


def register_prediction(file_name: str, texts: list[str]) -> None:
    """Registers prediction on `texts`, batched by their token counts, with the model `file_name`."""
    session = onnxruntime.InferenceSession(hf_hub_download(_REPOSITORY, f"onnx/{file_name}"))
    tokenizer = create_tokenizer(
        json.loads(Path(hf_hub_download(_REPOSITORY, "tokenizer.json")).read_bytes())
    )

    def predict(batch_size: int) -> list[np.ndarray]:
        token_lists = sorted((tokenizer.encode(text).ids for text in texts), key=len)
        vectors = []
        for batch in batched(token_lists, batch_size):
            token_ids = np.array([ids + [0] * (len(batch[-1]) - len(ids)) for ids in batch])
            mask = (token_ids > 0).astype(np.int64)
            inputs = {"input_ids": token_ids, "attention_mask": mask, "token_type_ids": 0 * mask}
            vectors.append(session.run(None, inputs)[0].mean(axis=1, where=mask[..., None] > 0))
        return vectors

    for batch_size in _BATCH_SIZES:
        register_benchmark(PREDICTION, len(texts), partial(predict, batch_size))
