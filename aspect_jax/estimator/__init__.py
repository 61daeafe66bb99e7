"""The scikit-learn estimator."""

from aspect_jax.estimator.classifier import AspectClassifier
from aspect_jax.estimator.cross_validation import enable_data_frame_targets

__all__ = ["AspectClassifier"]

enable_data_frame_targets()
