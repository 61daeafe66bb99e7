"""Data loading: labeled examples, splits, vocabularies and word vectors. Does not import JAX."""
