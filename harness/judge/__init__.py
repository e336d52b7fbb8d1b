"""Rank records and logs -> outcome, cause and verdict."""
