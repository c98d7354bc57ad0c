"""Quantize a model block by block. Start at pipeline.py.

`transforms/` has AWQ and SmoothQuant, and `algorithms/` has the rounding algorithms, such as GPTQ.
registry.py finds each by its config. run.py, modelopt_mode.py and sequential.py move the
calibration data through the model.
"""

# Importing this registers our quantizers for the experts of gpt-oss and Llama 4 with ModelOpt.
from quantfront_worker.engine.calibration import transposed_experts  # noqa: F401
