"""Datasets of `RootedTree`s, single or in pairs, with a class or a real number as the target."""
