"""The one flow from a market to forecasts, and the keywords that configure a run."""
