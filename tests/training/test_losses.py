import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import Task
from aspect_jax.engine import backend
from aspect_jax.engine.forest import pack_trees
from aspect_jax.engine.sampler import ChunkBuilder
from aspect_jax.engine.schedule import BY_LEVEL, PADDING
from aspect_jax.inference.classifier import Classifier
from aspect_jax.inference.routing import RoutedHead
from aspect_jax.models import dropout
from aspect_jax.models.dropout import DropoutStream
from aspect_jax.training.losses import ClassificationLoss, TrainingBatch
from aspect_jax.training.supervision import TrainingSet

TREES = reference.create_mixed_trees(seed=0)
PACKED = pack_trees(TREES)
TREE_INDICES = np.arange(len(TREES))
LABELS = np.concatenate([tree.labels for tree in TREES])
ROOT_IDS = PACKED.get_root_ids(TREE_INDICES)
SEED = np.uint32(7)

pytestmark = pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")


def create_loss(cell, name="cross_entropy", every_node=True, **fields):
    classifier = Classifier(Task("rating", (), ("0", "1", "2")), cell, embed_dim=5, hidden_dim=4, **fields)
    return ClassificationLoss(classifier, name, every_node)


def create_weights(loss):
    rng = np.random.default_rng(1)
    (shapes,) = jax.eval_shape(loss.classifier.init_members, jax.random.key(0))
    params = jax.tree.map(lambda shape: 0.3 * rng.standard_normal(shape.shape, np.float32), shapes)
    return params, rng.standard_normal((12, 5), np.float32)


def create_batch(loss, tree_indices=TREE_INDICES, row_width=4, extra_padding=0):
    targets = (LABELS if loss.every_node else LABELS[ROOT_IDS])[:, None]
    data = TrainingSet(PACKED, reference.get_token_ids(TREES), targets, loss.every_node)
    builder = ChunkBuilder(PACKED, data.token_ids, np.array([[tree_indices]]), row_width)
    chunk = builder.build_chunk(builder.compute_required_sizes()[0] + extra_padding, 0, 1, 1)
    trees, targets = jax.tree.map(lambda array: array[0, 0], (chunk.trees, data.gather_targets(chunk)))
    return TrainingBatch(chunk.token_ids[0], trees, targets)


def compute_actual(loss, batch, seed=None):
    def compute_loss(params, table):
        return loss.compute_member_loss(params, table[np.minimum(batch.token_ids, 11)], batch, seed)

    return backend.jit(jax.value_and_grad(compute_loss, (0, 1)))(*create_weights(loss))


def compute_reference_loss(
    loss, params, table, transform_hidden=lambda node, hidden: hidden, head_scales=None
):
    equations, hidden = reference.EQUATIONS[loss.classifier.cell], []
    for tree, offset in zip(TREES, PACKED.get_node_offsets(TREE_INDICES), strict=True):
        states = reference.compute_states(
            equations,
            params["cell"],
            table,
            tree,
            lambda node, state, offset=offset: transform_hidden(offset + node, state),
        )
        hidden += [state[0] for state in states]
    hidden = jnp.stack(hidden) * (1 if head_scales is None else head_scales)
    logits = jax.vmap(reference.apply_dense, (None, 0))(params["head"]["linear"], hidden)
    nodes = np.flatnonzero(LABELS >= 0) if loss.every_node else ROOT_IDS
    return sum(reference.compute_node_loss(loss.name, logits[node], LABELS[node]) for node in nodes)


def assert_close(actual, expected):
    chex.assert_trees_all_close(actual, expected, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(("name", "every_node"), [("cross_entropy", False), ("max_margin", True)])
def test_loss_matches_reference(name, every_node):
    loss = create_loss("tree_lstm", name, every_node)
    expected = jax.value_and_grad(compute_reference_loss, (1, 2))(loss, *create_weights(loss))
    assert_close(compute_actual(loss, create_batch(loss)), expected)


@pytest.mark.parametrize("tensor_rank", [0, 2])
def test_dropout_matches_reference_with_equal_masks(tensor_rank):
    loss = create_loss(
        "tensor_tree_lstm", tensor_rank=tensor_rank, dropout=0.5, node_dropout=0.2, tensor_dropout=0.3
    )

    def sample_scales(stream, shape, rate):
        return dropout.sample_scales(dropout.fold_in(SEED, stream), jnp.arange(shape[0]), shape[1], rate)

    node_scales = sample_scales(DropoutStream.NODES, (len(LABELS), 4), 0.2)
    head_scales = sample_scales(DropoutStream.HEAD, (len(LABELS), 4), 0.5)

    def compute_expected(params, table):
        tensor = jax.tree.map(
            lambda array: array * sample_scales(DropoutStream.TENSOR, array.shape, 0.3),
            params["cell"]["tensor"],
        )
        params = {**params, "cell": {**params["cell"], "tensor": tensor}}
        return compute_reference_loss(
            loss, params, table, lambda node, hidden: hidden * node_scales[node], head_scales
        )

    expected = jax.value_and_grad(compute_expected, (0, 1))(*create_weights(loss))
    assert_close(compute_actual(loss, create_batch(loss), SEED), expected)


@pytest.fixture(scope="module")
def loss_with_all_dropouts():
    rates = dict.fromkeys(
        ["dropout", "node_dropout", "tensor_dropout", "word_dropout", "vector_dropout"], 0.3
    )
    loss = create_loss("rntn", **rates)
    with jax.default_matmul_precision("highest"):
        return loss, compute_actual(loss, create_batch(loss), SEED)


@pytest.mark.parametrize(
    ("tree_indices", "row_width", "extra_padding"),
    [([PADDING, 3, 1, 0, 6, PADDING, 2, 5, 4], 64, 0), (TREE_INDICES[::-1], BY_LEVEL, 9)],
)
def test_dropout_is_invariant_to_padding_and_order(
    loss_with_all_dropouts, tree_indices, row_width, extra_padding
):
    loss, expected = loss_with_all_dropouts
    assert_close(
        compute_actual(loss, create_batch(loss, tree_indices, row_width, extra_padding), SEED), expected
    )


def test_state_perturbations_give_per_node_gradients():
    loss = create_loss("tree_lstm", every_node=False)
    (params, table), batch = create_weights(loss), create_batch(loss)
    embeddings, zeros = table[np.minimum(batch.token_ids, 11)], jnp.zeros((len(batch.trees.node_ids), 4))
    actual = jax.jit(
        jax.grad(lambda delta: loss.compute_member_loss(params, embeddings, batch, None, (delta, zeros)))
    )(zeros)
    expected = jax.grad(
        lambda delta: compute_reference_loss(loss, params, table, lambda node, hidden: hidden + delta[node])
    )(zeros)
    slots = np.argsort(batch.trees.node_ids)[-len(LABELS) :]
    assert_close(actual[slots], expected[: len(LABELS)])


def test_routed_head_adds_mention_and_rating_logits():
    rng = np.random.default_rng(0)
    hidden, evidence, routed = (rng.standard_normal(size, np.float32) for size in (4, 2, 6))
    dense = {"kernel": rng.standard_normal((4, 11), np.float32), "bias": rng.standard_normal(11, np.float32)}
    actual = RoutedHead(2, 3, has_absent_class=True).apply(
        {"params": {"from_hidden": dense}}, (hidden, None, evidence, routed)
    )
    mention, shared, per_aspect = np.split(reference.apply_dense(dense, hidden), [2, 5])
    expected = [
        [
            0,
            *(
                mention[aspect]
                + evidence[aspect]
                + jax.nn.log_softmax((per_aspect + routed)[aspect::2] + shared)
            ),
        ]
        for aspect in (0, 1)
    ]
    assert_close(actual, np.array(expected, np.float32))


@pytest.mark.parametrize("task_name", ["multi", "pair"])
def test_rating_only_target_scores_rating_given_its_aspect(task_name, monkeypatch):
    task = Task(task_name, ("food", "service"), ("bad", "good"))
    logits = np.random.default_rng(0).standard_normal((1, *task.logit_shape), np.float32)
    monkeypatch.setattr(Classifier, "compute_logits", lambda *_: logits)
    loss = ClassificationLoss(Classifier(task, "rnn", embed_dim=5, hidden_dim=4), has_rating_targets=True)
    targets = task.encode_rating_targets([Example("", (Label("service", "bad"),))])
    batch = create_batch(loss, [0])._replace(targets=targets)
    expected = -jax.nn.log_softmax(logits.ravel()[-2:])[0]
    assert jax.jit(loss.compute_member_loss)(*create_weights(loss), batch) == pytest.approx(expected)
