"""Losses, the train step, the loop, scores and checkpoints."""
