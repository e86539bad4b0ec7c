"""Fitting a checkpoint's risk map, bound and vacuity threshold on clean faces."""
