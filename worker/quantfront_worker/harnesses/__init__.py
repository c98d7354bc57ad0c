"""Describe and run the tasks of Inspect AI and NeMo Evaluator, against an inference server."""

from quantfront_worker.harnesses.tasks import ModelServer, Sampling, describe, run

__all__ = ["ModelServer", "Sampling", "describe", "run"]
