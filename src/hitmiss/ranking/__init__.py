"""Scores in order, and the tables that follow from them, in NumPy and in flat memory.

A *lane* is one ranking: a group or, with a score for each class, a group and a class.
"""
