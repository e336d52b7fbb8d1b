"""Finds the machine's cores, memory and cards, and shares them out."""
