import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

from aspect_jax import batch_trees, parse_tree, tree_scan

TREES = reference.create_mixed_trees(seed=0)
BATCH = batch_trees(TREES)
LEAVES = np.random.default_rng(0).standard_normal((*BATCH.word_mask.shape, 3), np.float32)
KERNEL = np.random.default_rng(1).standard_normal((6, 3), np.float32) / 2

pytestmark = pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")


def compute_roots_recursively(kernel, leaves):
    roots = []
    for tree, tree_leaves in zip(TREES, leaves, strict=True):
        states = list(tree_leaves[: len(tree.words)])
        for left, right in zip(tree.left, tree.right, strict=True):
            states.append(jnp.tanh(jnp.concatenate([states[left], states[right]]) @ kernel))
        roots.append(states[-1])
    return jnp.stack(roots)


def multiply(kernel, children):
    return children.ravel() @ kernel


def compose(kernel, children):
    return jnp.tanh(multiply(kernel, children))


SCANS = {
    "one_function": lambda kernel, leaves: tree_scan(compose, kernel, leaves, BATCH),
    "split": lambda kernel, leaves: tree_scan(
        multiply, kernel, leaves, BATCH, combine=lambda _, z, children: jnp.tanh(z)
    ),
    "closure": lambda kernel, leaves: tree_scan(
        lambda _, children: compose(kernel, children), None, leaves, BATCH
    ),
}


def differentiate(compute_roots):
    return jax.value_and_grad(lambda *arguments: jnp.sin(compute_roots(*arguments)).sum(), (0, 1))(
        KERNEL, LEAVES
    )


@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_tree_scan_matches_recursion(scan, transform):
    actual = differentiate(transform(lambda *arguments: scan(*arguments).roots))
    chex.assert_trees_all_close(actual, differentiate(compute_roots_recursively), atol=1e-5)


def test_tree_scan_closes_over_traced_integers():
    def compute_roots(kernel, leaves, index):
        kernels = jnp.stack([0 * kernel, kernel])
        return tree_scan(
            lambda kernels, children: compose(kernels[index], children), kernels, leaves, BATCH
        ).roots

    actual = differentiate(lambda *arguments: jax.jit(compute_roots)(*arguments, 1))
    chex.assert_trees_all_close(actual, differentiate(compute_roots_recursively), atol=1e-5)


def test_tree_scan_forward_mode_matches_recursion():
    def compute_roots(kernel, leaves):
        return tree_scan(compose, kernel, leaves, BATCH, use_custom_vjp=False).roots

    arguments = (KERNEL, LEAVES), (KERNEL[::-1], LEAVES[::-1])
    chex.assert_trees_all_close(
        jax.jvp(compute_roots, *arguments), jax.jvp(compute_roots_recursively, *arguments), atol=1e-5
    )


@pytest.mark.parametrize(
    ("brackets", "sizes", "heights"),
    [("( a ( b c ) )", [1, 1, 1, 2, 3], [0, 0, 0, 1, 2]), ("(2 a)", [1], [0])],
)
def test_tree_scan_accepts_pytree_of_integer_scalars(brackets, sizes, heights):
    batch = batch_trees([parse_tree(brackets)])
    ones = batch.word_mask.astype(np.int32)

    def count(_, children):
        return {"size": children["size"].sum(), "height": children["height"].max() + 1}

    nodes = tree_scan(count, None, {"size": ones, "height": 0 * ones}, batch).nodes
    assert (nodes["size"].tolist(), nodes["height"].tolist()) == ([sizes], [heights])
