"""A table of results over seeds, as Markdown and CSV."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.io.markdown import format_markdown_table
from aspect_jax.io.outputs import atomic_write


class Measurement(NamedTuple):
    """One entry of a table: a value for each run, and the number of decimals to show."""

    values: Sequence[float]
    decimals: int

    @property
    def mean(self) -> float | None:
        """None without values."""
        return statistics.fmean(self.values) if self.values else None

    @property
    def std(self) -> float | None:
        """The sample standard deviation, or None for fewer than two values."""
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    def __str__(self) -> str:
        parts = [f"{value:,.{self.decimals}f}" for value in (self.mean, self.std) if value is not None]
        return " ± ".join(parts) or "NaN"


@dataclasses.dataclass
class Results:
    """A table. It prints, and displays in a notebook, as Markdown.

    Attributes:
        row_header: The header of the column of row labels.
        rows: The entries, by row label and then by column label.
        notes: Paragraphs to show below the table.
    """

    row_header: str
    rows: dict[str, dict[str, Measurement]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def add(self, row: str, column: str, values: Sequence[float], decimals: int = 1) -> None:
        """Sets the entry at `row` and `column` to `values`, one for each run."""
        self.rows.setdefault(row, {})[column] = Measurement(values, decimals)

    def add_divergence_note(self, label: str, finished_count: int, seed_count: int) -> None:
        """Notes how many seeds of the setting `label` diverged, if `finished_count` is below `seed_count`."""
        if finished_count < seed_count:
            self.notes.append(
                f"{label}: {seed_count - finished_count} of {seed_count} seeds diverged (NaN or infinite "
                "loss). The scores exclude diverged seeds."
            )

    def to_markdown(self) -> str:
        """Returns the table, with each entry as mean ± standard deviation, and then the notes."""
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        body = [
            [label, *(str(row.get(column, "")) for column in columns)] for label, row in self.rows.items()
        ]
        return "\n\n".join([format_markdown_table([[self.row_header, *columns], *body]), *self.notes])

    _repr_markdown_ = __str__ = to_markdown

    def write(self, stem: Path) -> None:
        """Writes `stem`.md, and `stem`.csv with one line per entry."""
        with atomic_write(stem.with_suffix(".md")) as temporary_path:
            temporary_path.write_text(self.to_markdown() + "\n", encoding="utf-8")
        header = [self.row_header, "column", "mean", "std", "runs"]
        with open_table_writer(stem.with_suffix(".csv"), header) as write_rows:
            write_rows(
                [label, column, entry.mean, entry.std, len(entry.values)]
                for label, row in self.rows.items()
                for column, entry in row.items()
            )
