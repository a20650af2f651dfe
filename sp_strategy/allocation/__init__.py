"""Forecasts into targets: which assets to hold, and how much of each."""
