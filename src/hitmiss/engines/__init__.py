"""Rows to a tally: the plan, and the three engines that can carry it out."""
