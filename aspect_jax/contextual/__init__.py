"""Pretrained transformers, which give each leaf a vector in its context."""
