"""Embedding tables that grow."""
