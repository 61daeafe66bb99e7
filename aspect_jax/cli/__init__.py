"""The `aspect-jax` command line."""
