# A mixture of experts for four H100s of a node. This spec is checked against the model's config, and has never been run.
# Give one job all the GPUs that it needs: quantfront worker --slot node=0,1,2,3
model: Qwen/Qwen3-30B-A3B
objective: memory
family: w4a16-nvfp4
gpu: H100
tensor_parallel: 4
mode: review  # each build is costly, so a person approves each of the planner's proposals
benchmarks:
  - {name: mmlu, fewshot: 5, items: 7000}
  - {name: arc_challenge, limit: 2}
calibration: {samples: 512, length: 1024}  # enough to reach rarely chosen experts
recipes:
  - {format: w4a16-nvfp4, families: {attention: fp8}}
budget: {candidates: 6}
