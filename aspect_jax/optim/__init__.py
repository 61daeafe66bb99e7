"""AdaGrad with L2, and a pure train step for any loss function and Optax optimizer."""
