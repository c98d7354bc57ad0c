# A thinking model for vLLM on B200s, judged as for a release. See docs/reasoning.md.
# This spec is checked against the model's config, and has never been run.
# The GPQA data set is gated: accept its terms on the hub, and set HF_TOKEN.
model: Qwen/Qwen3-30B-A3B
objective: throughput
family: nvfp4
gpu: B200
score_in: runtime
workload: {input_tokens: 1024, output_tokens: 8192, batch: 64}
benchmarks:
  - name: gpqa_diamond_cot_zeroshot
    filter: flexible-extract
    limit: 2
    repeats: 16
    chat_template_kwargs: {enable_thinking: true}
    generation: {max_tokens: 32768}  # the temperature, top_p and top_k are the model's own
  - name: aime25
    limit: 3
    repeats: 64
    chat_template_kwargs: {enable_thinking: true}
    generation: {max_tokens: 38912}
budget: {candidates: 6}
