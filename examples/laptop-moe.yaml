# A small mixture of experts, on a CPU with 16 GB of memory.
model: ibm-granite/granite-3.1-1b-a400m-instruct
objective: memory
family: w4a16-nvfp4
benchmarks:
  - {name: python-docs, items: 20}
budget: {candidates: 3}
