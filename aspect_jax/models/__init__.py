"""Cells, the tensor term, dropout and `TreeEncoder`, as Flax Linen modules."""
