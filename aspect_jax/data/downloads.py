"""Downloads public corpora to the cache, and verifies them against pinned hashes."""

__lazy_modules__ = ["pooch"]

from pathlib import Path
from typing import NamedTuple

import pooch

from aspect_jax.errors import InputError
from aspect_jax.io.files import get_cache_directory


class RemoteCorpus(NamedTuple):
    base_url: str
    sha256_by_file_name: dict[str, str]


CORPORA = {
    "sst": RemoteCorpus(
        "https://raw.githubusercontent.com/neulab/dynet-benchmark/"
        "b23f01f6f3c5386f67c9a355d9b25d72deb03ced/data/trees/",
        {
            "train.txt": "e2f3f41b0b1e6d4dddc0effe3bfc2d27ed8928079aa9a03d652311614fc5feb7",
            "dev.txt": "0e9336aed6e4730e19f58d00a77b3f0297efdb755f7b5e598c98a05e3f97ea40",
            "test.txt": "6e54806dee95cf80cd918e7dfb3f6770f6df24bf826f289a4d1f709e1c8f6761",
        },
    ),
    "mams": RemoteCorpus(
        "https://raw.githubusercontent.com/siat-nlp/MAMS-for-ABSA/"
        "cddcdb0f423b3fdb2c76b70744737abed3a00d17/data/MAMS-ACSA/raw/",
        {
            "train.xml": "24c6a1a9f769ec5a9a1fc9a63077001339cec65317e3e72cf053d8055ec5f1ac",
            "val.xml": "d4536b0ced8e77f53f88ff1835fcf561e0de02e41a509982f76eb9b8a375b2ed",
            "test.xml": "cc0dc3c5b711653daa9ac886c6517d3ebf8752954b73715692d7765fec4a57f5",
        },
    ),
}


def fetch_corpus(name: str) -> Path:
    """Downloads each file of a corpus, unless the cache has a copy with the expected hash.

    Args:
        name: A key of `CORPORA`.

    Returns:
        The directory that contains the files. A failed download leaves no partial file there.
    """
    corpus, directory = CORPORA[name], get_cache_directory() / "corpora" / name
    for file_name, sha256 in corpus.sha256_by_file_name.items():
        url = corpus.base_url + file_name
        try:
            pooch.retrieve(url, f"sha256:{sha256}", fname=file_name, path=directory)
        except (OSError, ValueError) as error:
            cause = "SHA-256 mismatch" if "SHA256" in str(error) else error
            raise InputError(
                f"Could not download {url}: {cause}. To work offline, copy "
                f"{', '.join(corpus.sha256_by_file_name)} from that URL to a directory and pass its path."
            ) from error
    return directory
