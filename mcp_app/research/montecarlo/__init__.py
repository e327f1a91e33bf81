"""The two Monte Carlo tools: what they start from, how they run, and how their scenarios are summed up."""
