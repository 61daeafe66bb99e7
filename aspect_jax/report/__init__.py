"""Explanations of predictions, the HTML report, score tables and plots."""
