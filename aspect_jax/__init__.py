"""Fast tree-structured networks in JAX, and aspect and sentiment classification with them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aspect_jax.engine.backend import get_compiler_options as get_compiler_options
    from aspect_jax.engine.batch import TreeBatch as TreeBatch
    from aspect_jax.engine.functional import TreeOutput as TreeOutput
    from aspect_jax.engine.functional import tree_scan as tree_scan
    from aspect_jax.engine.padding import PaddingSpec as PaddingSpec
    from aspect_jax.engine.padding import batch_trees as batch_trees
    from aspect_jax.engine.padding import compute_padding as compute_padding
    from aspect_jax.engine.rooted_batch import RootedBatch as RootedBatch
    from aspect_jax.errors import InputError as InputError
    from aspect_jax.estimator import AspectClassifier as AspectClassifier
    from aspect_jax.models.cells import Cell as Cell
    from aspect_jax.models.cells import register_cell as register_cell
    from aspect_jax.models.encoder import TreeEncoder as TreeEncoder
    from aspect_jax.models.message_cells import MessageCell as MessageCell
    from aspect_jax.trees.brackets import parse_tree as parse_tree
    from aspect_jax.trees.rooted import RootedTree as RootedTree
    from aspect_jax.trees.rooted_formats import parse_rooted_tree as parse_rooted_tree
    from aspect_jax.trees.rooted_formats import read_brackets as read_brackets
    from aspect_jax.trees.rooted_formats import read_conllu as read_conllu
    from aspect_jax.trees.rooted_formats import read_parents as read_parents
    from aspect_jax.trees.tree import Tree as Tree

__version__ = "0.2.0"

# Imported on first use, on every supported Python: the core must not load the application, and
# `aspect-jax --help` must not load JAX.
_EXPORT_MODULES = {
    "AspectClassifier": "estimator",
    "Cell": "models.cells",
    "InputError": "errors",
    "MessageCell": "models.message_cells",
    "PaddingSpec": "engine.padding",
    "RootedBatch": "engine.rooted_batch",
    "RootedTree": "trees.rooted",
    "Tree": "trees.tree",
    "TreeBatch": "engine.batch",
    "TreeEncoder": "models.encoder",
    "TreeOutput": "engine.functional",
    "batch_trees": "engine.padding",
    "compute_padding": "engine.padding",
    "get_compiler_options": "engine.backend",
    "parse_rooted_tree": "trees.rooted_formats",
    "parse_tree": "trees.brackets",
    "read_brackets": "trees.rooted_formats",
    "read_conllu": "trees.rooted_formats",
    "read_parents": "trees.rooted_formats",
    "register_cell": "models.cells",
    "tree_scan": "engine.functional",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
