"""Graphs, traced functions, control flow and sessions."""
