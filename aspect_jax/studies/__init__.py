"""Baselines, tables over seeds, gradient probes, timing and profiling."""
