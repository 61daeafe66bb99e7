"""The tree type, the bracket format, and tree construction from raw text. Does not import JAX."""
