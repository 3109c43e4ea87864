"""The progress bar of a long fit."""

import sys

from tqdm import tqdm

DELAY = 5  # Seconds. A first call spends nearly this long compiling.


def progress_bar(progress: bool | None, unit: str, total: int | None = None) -> tqdm:
    """By default, it shows on a terminal and in a notebook."""
    shown = True if progress is None and "ipykernel" in sys.modules else progress
    hidden = None if shown is None else not shown  # With None, tqdm looks for a terminal.
    return tqdm(
        desc="Fitting", unit=f" {unit}", total=total, delay=DELAY, leave=False, disable=hidden
    )
