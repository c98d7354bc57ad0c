"""Describe and run the tasks of Inspect AI and NeMo Evaluator, against an inference server."""

from quantfront_worker.harnesses.tasks import Description, Sampling, Scored, describe, run

__all__ = ["Description", "Sampling", "Scored", "describe", "run"]
