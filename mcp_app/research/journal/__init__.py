"""What has been tried: notes, versions, coverage, and the loop of hypothesis and test."""
