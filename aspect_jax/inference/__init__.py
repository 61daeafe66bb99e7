"""The trained review model: its network, preprocessing, calibration and file format."""
