"""Paired runs of the same goals under several protocols and models."""
