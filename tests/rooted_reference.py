"""The equations of the cells for any arity, as a NumPy recursion that reads only the parameter arrays.

Gradients use the complex step, f'(x) = Im f(x + iε) / ε, so they do not depend on JAX's autodiff either.
Every array has a leading axis over the perturbed scalars.
"""

import jax
import numpy as np

from aspect_jax import RootedTree

STEP = 1e-20


def create_random_tree(rng, size, max_children=None):
    """Returns a tree whose nodes are in random order."""
    parents = [-1]
    for node in range(1, size):
        parents.append(rng.choice([i for i in range(node) if parents.count(i) < (max_children or size)]))
    new_indices = rng.permutation(size)
    return RootedTree([new_indices[parents[node]] if node else -1 for node in new_indices.argsort()])


def create_chain(size):
    return RootedTree(range(-1, size - 1))


def create_star(child_count, arm_length=1):
    """Returns a root with `child_count` chains of `arm_length` nodes."""
    return RootedTree([-1, *[0] * child_count, *range(1, child_count * (arm_length - 1) + 1)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def multiply(x, matrix):
    return (x[:, None] @ matrix)[:, 0]


def apply_dense(layer, x):
    return multiply(x, layer["kernel"]) + layer.get("bias", 0)


def compute_child_sum_lstm(params, x, children):
    """Equations 2 to 8 of Tai, Socher and Manning (2015). `children` maps a position to (h, c, x)."""
    h_sum = sum((h for h, _, _ in children.values()), 0 * params["W_f"]["bias"])
    i, o, u = np.split(apply_dense(params["W"], x) + apply_dense(params["U"], h_sum), 3, axis=1)
    c = sigmoid(i) * np.tanh(u)
    for h_k, c_k, _ in children.values():
        c = c + sigmoid(apply_dense(params["W_f"], x) + apply_dense(params["U_f"], h_k)) * c_k
    return sigmoid(o) * np.tanh(c), c


def compute_nary_lstm(params, x, children):
    """Equations 9 to 14 of the same paper."""
    d = params["W_f"]["bias"].shape[1]

    def sum_products(matrix):
        return sum(multiply(h, matrix[:, j * d : (j + 1) * d]) for j, (h, _, _) in children.items())

    i, o, u = np.split(apply_dense(params["W"], x) + sum_products(params["U"]["kernel"]), 3, axis=1)
    c = sigmoid(i) * np.tanh(u)
    for k, (_, c_k, _) in children.items():
        u_k = params["U_f"]["kernel"][:, :, k * d : (k + 1) * d]
        c = c + sigmoid(apply_dense(params["W_f"], x) + sum_products(u_k)) * c_k
    return sigmoid(o) * np.tanh(c), c


def compute_gru(params, x, children):
    """The equations in the docstring of `TreeGRU`."""
    h_sum = reset_sum = 0 * params["W"]["bias"]
    for h_k, _, _ in children.values():
        r_k = sigmoid(apply_dense(params["W_r"], x) + apply_dense(params["U_r"], h_k))
        h_sum, reset_sum = h_sum + h_k, reset_sum + r_k * h_k
    z = sigmoid(apply_dense(params["W_z"], x) + apply_dense(params["U_z"], h_sum))
    return z * h_sum + (1 - z) * np.tanh(
        apply_dense(params["W"], x) + apply_dense(params["U"], reset_sum)
    ), None


CELLS = {
    "child_sum_tree_lstm": compute_child_sum_lstm,
    "nary_tree_lstm": compute_nary_lstm,
    "tree_gru": compute_gru,
}


def encode_tree(cell, params, inputs, tree, direction):
    """Returns [perturbations, nodes, d] hidden vectors. Top-down, a node's parent is its only child."""
    if direction == "both":
        up = encode_tree(cell, params, inputs, tree, "up")
        return np.dstack([up, encode_tree(cell, {"cell": params["down_cell"]}, up, tree, "down")])
    hidden, children = {}, [[] for _ in tree.parents]
    for node, parent in enumerate(tree.parents):
        if parent >= 0:
            children[parent].append(node)

    def compute_state(node, sources):
        hidden[node], memory = cell(params["cell"], inputs[:, node], sources)
        return hidden[node], memory, inputs[:, node]

    def visit_up(node):
        return compute_state(node, dict(enumerate(map(visit_up, children[node]))))

    def visit_down(node, sources):
        state = compute_state(node, sources)
        for position, child in enumerate(children[node]):
            visit_down(child, {position: state})

    root = tree.parents.index(-1)
    visit_up(root) if direction == "up" else visit_down(root, {})
    return np.stack([hidden[node] for node in range(len(tree))], axis=1)


def compute_nodes(cell, params, inputs, tree, direction):
    """Returns the [nodes, d] hidden vectors of one tree, in float64."""
    params, inputs = jax.tree.map(lambda array: np.asarray(array, float)[None], (params, inputs))
    return encode_tree(cell, params, inputs, tree, direction)[0]


def compute_nodes_and_gradients(cell, params, inputs, trees, direction, weights):
    """Returns the padded hidden vectors, and the gradients of their weighted sum by `params` and `inputs`."""
    nodes, d_inputs = np.zeros(weights.shape), np.zeros(inputs.shape)
    d_params = jax.tree.map(lambda array: np.zeros(array.shape), params)
    for index, tree in enumerate(trees):
        rows = index, slice(len(tree))
        arrays, structure = jax.tree.flatten((params, inputs[rows]))
        stops = np.cumsum([array.size for array in arrays])
        steps = np.split(1j * STEP * np.eye(stops[-1]), stops[:-1], axis=1)
        perturbed = [
            array + step.reshape(-1, *array.shape) for array, step in zip(arrays, steps, strict=True)
        ]
        hidden = encode_tree(cell, *structure.unflatten(perturbed), tree, direction)
        nodes[rows] = hidden[0].real
        gradients = np.split((hidden.imag * weights[rows]).sum(axis=(1, 2)) / STEP, stops[:-1])
        d_tree_params, d_inputs[rows] = structure.unflatten(
            [gradient.reshape(array.shape) for gradient, array in zip(gradients, arrays, strict=True)]
        )
        d_params = jax.tree.map(np.add, d_params, d_tree_params)
    return nodes, (d_params, d_inputs)
