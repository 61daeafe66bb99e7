import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent

setup(
    name="aspect_jax",
    version=re.findall(
        r'__version__ = "(.*)"', (ROOT / "aspect_jax/__init__.py").read_text(encoding="utf-8")
    )[0],
    description="Aspect and sentiment classification with fast tree-structured networks in JAX",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["aspect_jax*"]),
    package_data={
        "aspect_jax": ["py.typed"],
        "aspect_jax.data": ["*.csv"],
        "aspect_jax.training": ["*.txt"],
        "aspect_jax.report": ["templates/*", "vendor/*"],
    },
    entry_points={"console_scripts": ["aspect-jax = aspect_jax.cli.main:main"]},
    python_requires=">=3.12",
    install_requires=[
        "absl-py>=1.4",
        "chardet>=7.9",
        "chex>=0.1.90",
        "defusedxml>=0.7.1",
        "filelock>=3.16",
        "flax>=0.11.2",
        "ftfy>=6.3.1",
        "huggingface-hub>=0.36",
        "jax>=0.7.2",
        "jinja2>=3.1.6",
        "matplotlib>=3.10",
        "ml-collections>=1.1",
        "numpy>=2.1",
        "openpyxl>=3.1.5",
        "optax>=0.2.6",
        "platformdirs>=4.3",
        "pooch>=1.8.2",
        "py3langid>=0.4",
        "python-dateutil>=2.9",
        "regex>=2024.11.6",
        "safetensors>=0.6.2",
        "scikit-learn>=1.6.1",
        "scipy>=1.14",
        "tabulate>=0.10",
        "tokenizers>=0.22",
        "tqdm>=4.67",
        "wcwidth>=0.2.13",
    ],
    extras_require={
        "cuda": ["jax[cuda12]>=0.7.2"],
        "spacy": ["spacy>=3.8", "click"],
        "benchmark": [
            "torch",
            "dynet38; python_version < '3.15'",
            "onnxruntime; python_version < '3.15'",
            "transformers",
            "setfit",
        ],
        "test": ["pytest", "pytest-xdist", "hypothesis", "pandas", "selenium", "nbclient", "ipykernel"],
        "dev": ["ruff", "mypy", "types-python-dateutil", "types-tabulate"],
    },
)
