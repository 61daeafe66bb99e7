import jax
import numpy as np
import pytest

from aspect_jax.engine import backend


@pytest.mark.parametrize(("setting", "expected"), [(None, "HIGHEST"), ("tensorfloat32", "HIGH")])
def test_accelerator_products_have_full_precision_unless_it_is_set(monkeypatch, setting, expected):
    monkeypatch.setattr(backend, "is_accelerator", lambda: True)
    with jax.default_matmul_precision(setting):
        program = backend.jit(jax.grad(lambda matrix: (matrix @ matrix).sum())).lower(
            np.eye(2, dtype=np.float32)
        )
    text = program.as_text()
    assert text.count(f"precision = [{expected}, {expected}]") == text.count("dot_general") > 0
