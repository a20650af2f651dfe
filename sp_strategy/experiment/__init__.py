"""All that serves only the experiment of Yang and Wu (2019). It is a simulation that sees the future."""
