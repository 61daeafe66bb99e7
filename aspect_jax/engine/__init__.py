"""Batches trees into index arrays and scans over them. Independent of any model and of Flax."""
