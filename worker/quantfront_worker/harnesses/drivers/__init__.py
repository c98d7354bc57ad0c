"""Scripts that run in a harness's own Python, which need not have Quantfront.

Each driver reads request.json from the folder that is its only argument, and writes there:

- error.txt, if it fails;
- description.json, with the task's questions and digest, once the task is loaded;
- the harness's own result files under results/, if the request has a `run` with that digest.
"""
