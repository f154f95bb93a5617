"""Regression through Bambi: its formula, its rows, and the response at other rows."""
