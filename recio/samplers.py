"""Samplers that draw by class: for imbalanced data, and for metric learning."""

from recio.order._by_class import ClassBalancedSampler, PKSampler

__all__ = ["ClassBalancedSampler", "PKSampler"]
