"""Classifies Python functions from their syntax trees: which standard-library package is each one from?

python experiments/examples/python_functions.py
"""

import ast
import sysconfig
from pathlib import Path

from aspect_jax import RootedTree
from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Splits
from aspect_jax.data.rooted.examples import RootedExample
from aspect_jax.data.splits import hash_text
from aspect_jax.training.loop import train

PACKAGES = ("asyncio", "email", "multiprocessing", "xml")


def get_token(node: ast.AST) -> str:
    """Returns the name of a variable or an attribute, or else the node's type."""
    return getattr(node, "id", None) or getattr(node, "attr", None) or type(node).__name__


def load_functions(packages: tuple[str, ...]) -> Splits:
    """Splits by function name, so that no variant of a test function is trained on."""
    splits = Splits([], [], [])
    split_by_digit = [splits.train] * 8 + [splits.dev, splits.test]
    for package in packages:
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    tree = RootedTree.from_root(node, ast.iter_child_nodes, get_token)
                    split_by_digit[hash_text(node.name) % 10].append(RootedExample((tree,), package))
    return splits


def main() -> None:
    splits = load_functions(PACKAGES)
    changes = {"task": "classification", "model.cell": "child_sum_tree_lstm", "train.epochs": 8}
    model, metrics = train(changed(default_config(), changes), splits=splits)
    targets = [example.target for example in splits.test]
    majority = 100 * max(map(targets.count, PACKAGES)) / len(targets)
    print(f"Test accuracy: {metrics['test']['accuracy']:.1f}%. The largest class has {majority:.1f}%.")
    function = ast.parse("async def wait(self): await self._loop.create_future()").body[0]
    print(
        "A new function:",
        *model.predict([(RootedTree.from_root(function, ast.iter_child_nodes, get_token),)]),
    )


if __name__ == "__main__":
    main()
