# An 8B model for vLLM on one H100. This spec is checked against the model's config, and has never been run.
# The model is gated: accept its licence on the hub, and set HF_TOKEN.
model: meta-llama/Llama-3.1-8B-Instruct
objective: throughput
family: w4a16-nvfp4
gpu: H100
context_length: 8192
workload: {input_tokens: 1024, output_tokens: 256, batch: 8}
benchmarks:
  - {name: mmlu, fewshot: 5, items: 7000}  # the other half is for a close call's rerun, or the confirmation
  - {name: gsm8k, chat_template: true, limit: 2}
calibration: {samples: 256, length: 1024}
budget: {candidates: 10, worker_minutes: 480}
