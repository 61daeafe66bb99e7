"""Progress bars that follow the package's logging level."""

import logging
from typing import Any

from tqdm import tqdm


def create_progress_bar(**options: Any) -> tqdm:
    """Creates a progress bar that is cleared when it closes.

    Args:
        **options: Keyword arguments for `tqdm`.

    Returns:
        A bar that is shown only on a terminal, and only if the `aspect_jax` logger is enabled for INFO.
    """
    # With `disable=None`, tqdm disables the bar unless its stream is a TTY.
    disable = None if logging.getLogger("aspect_jax").isEnabledFor(logging.INFO) else True
    return tqdm(leave=False, disable=disable, **options)
