"""Spreadsheet readers and writers, with header and column detection."""
