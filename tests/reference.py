"""The papers' equations as a plain recursion: no schedule, no padding, and the unpacked tensor V."""

import jax
import jax.numpy as jnp
import numpy as np

from aspect_jax.models.tensor import unpack
from aspect_jax.trees.tree import Tree

sigmoid = jax.nn.sigmoid


def create_random_tree(rng, size, shape="random", vocabulary_size=12):
    """Returns a tree over the words "0", "1", ..., with about a third of its nodes unlabeled."""
    left, right, nodes = [], [], list(range(size))
    index = -1
    while len(nodes) > 1:
        last_index = len(nodes) - 2
        index = {
            "random": rng.integers(last_index + 1),
            "left": 0,
            "right": last_index,
            "balanced": (index + 1) % (last_index + 1),
        }[shape]
        left.append(nodes[index])
        right.append(nodes[index + 1])
        nodes[index : index + 2] = [size + len(left) - 1]
    words = tuple(map(str, rng.integers(vocabulary_size, size=size)))
    labels = (*rng.choice([-1, -1, 0, 1, 2], 2 * size - 2).tolist(), int(rng.integers(3)))
    return Tree(words, tuple(left), tuple(right), labels)


def create_mixed_trees(seed):
    """Returns seven trees, among them a single word, chains, and one that repeats a word."""
    rng = np.random.default_rng(seed)
    shapes = [(1, "random"), (2, "random"), (7, "left"), (6, "right"), (8, "balanced"), (9, "random")]
    return [
        *(create_random_tree(rng, *shape) for shape in shapes),
        create_random_tree(rng, 4, vocabulary_size=1),
    ]


def get_token_ids(trees):
    return np.array([int(word) for tree in trees for word in tree.words])


def build_full_tensor(cell_params):
    """Returns V, [d, 2d, 2d]."""
    if "triangle" in cell_params["tensor"]:
        return unpack(cell_params["tensor"]["triangle"])
    factors = cell_params["tensor"]["factors"]
    factors = factors.reshape(len(factors), -1, len(factors) // 2)
    return jnp.einsum("irk,jrk,r->kij", factors, factors, (-1.0) ** np.arange(factors.shape[1]))


def apply_dense(params, x):
    return x @ params["kernel"] + params["bias"]


def _compute_bilinear(params, x):
    return jnp.einsum("i,kij,j->k", x, params["V"], x) if "V" in params else 0.0


def _compute_rnn_leaf(params, word):
    return (word @ params["project"]["kernel"] if "project" in params else word,)


def _compute_rnn_parent(params, left, right):
    x = jnp.concatenate([left[0], right[0]])
    z = apply_dense(params["compose"], x)
    return (jnp.tanh(z + _compute_bilinear(params, x)) if "V" in params else jnp.maximum(z, 0),)


def _compute_lstm_unit(params, word, left, right):
    """Equations 8 to 14, which reduce to 1 to 7 without V."""
    w_i, w_o, w_u = jnp.split(params["W"], 3, axis=1)
    u_f1, u_f2, u_i, u_o, u_u = jnp.split(params["U"], 5, axis=1)
    b_f, b_i, b_o, b_u = jnp.split(params["bias"], 4)
    x = jnp.concatenate([left[0], right[0]])
    i = sigmoid(word @ w_i + x @ u_i + b_i)
    o = sigmoid(word @ w_o + x @ u_o + b_o)
    u = jnp.tanh(_compute_bilinear(params, x) + x @ u_u + word @ w_u + b_u)
    c = i * u + sigmoid(x @ u_f1 + b_f) * left[1] + sigmoid(x @ u_f2 + b_f) * right[1]
    return o * jnp.tanh(c), c


def compute_lstm_leaf(params, word):
    zero_state = (jnp.zeros(len(params["U"]) // 2),) * 2
    return _compute_lstm_unit(params, word, zero_state, zero_state)


def compute_lstm_parent(params, left, right):
    return _compute_lstm_unit(params, jnp.zeros(len(params["W"])), left, right)


EQUATIONS = {
    "rnn": (_compute_rnn_leaf, _compute_rnn_parent),
    "rntn": (_compute_rnn_leaf, _compute_rnn_parent),
    "tree_lstm": (compute_lstm_leaf, compute_lstm_parent),
    "tensor_tree_lstm": (compute_lstm_leaf, compute_lstm_parent),
}


def compute_states(
    equations, cell_params, embedding_table, tree, transform_hidden=lambda node, hidden: hidden
):
    """Returns each node's state in `Tree` order. A word is its row number in `embedding_table`."""
    compute_leaf, compute_parent = map(jax.jit, equations)
    params = {**cell_params, "V": build_full_tensor(cell_params)} if "tensor" in cell_params else cell_params
    states = {}

    def visit(node):
        internal_index = node - len(tree.words)
        if internal_index < 0:
            hidden, *others = compute_leaf(params, embedding_table[int(tree.words[node])])
        else:
            hidden, *others = compute_parent(
                params, visit(tree.left[internal_index]), visit(tree.right[internal_index])
            )
        states[node] = (transform_hidden(node, hidden), *others)
        return states[node]

    visit(tree.root)
    return [states[node] for node in range(tree.root + 1)]


def compute_node_loss(name, logits, label):
    if name == "cross_entropy":
        return -jnp.log(jnp.exp(logits[label]) / jnp.exp(logits).sum())
    return jnp.maximum(0, 1 + jnp.delete(logits, label).max() - logits[label])
