"""Reads releases and cases, and resolves what the user named."""
