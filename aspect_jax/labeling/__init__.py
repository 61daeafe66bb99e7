"""Training with no labels or few: model-made labels, the choice of texts to label, and honest scores."""
