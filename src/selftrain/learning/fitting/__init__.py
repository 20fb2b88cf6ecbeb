"""Fits to the labels: members, their penalties, the stack, and the paper's rounds."""
