"""NeMo Evaluator benchmarks that ask for sums. They run in NeMo Evaluator's own Python."""

from nemo_evaluator import benchmark, code_sandbox, needs_judge, scorer

ROWS = [{"question": f"What is {n} + {n + 1}?", "target": 2 * n + 1} for n in range(40)]


@benchmark(name="sums", dataset=lambda: ROWS, prompt="{question}")
@scorer
def ends_with_the_sum(sample):
    return {"correct": sample.response.split()[-1:] == [sample.target]}


@benchmark(name="judged_sums", dataset=lambda: ROWS, prompt="{question}")
@scorer
def judged(sample):
    return needs_judge(sample)


@benchmark(name="sandboxed", dataset=lambda: [{"_test": "pass"}], prompt="Write a function.")
@scorer
def runs_code(sample):
    return code_sandbox(sample)
