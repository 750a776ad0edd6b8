"""Runs configurations over corpora, and compares them."""
