"""Measurements of a model's kernels and feature maps."""

from keras_fbr.analysis.reports import KernelReport, Report, report

__all__ = ["KernelReport", "Report", "report"]
