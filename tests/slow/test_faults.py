import pytest

from tests.slow import fault_run


@pytest.mark.parametrize("kind", [fault_run.Cluster, fault_run.BucketCluster])
def test_no_fault_loses_a_job_repeats_one_or_leaves_a_process(tmp_path, kind):
    tally = fault_run.run(tmp_path, count=3, seed=1, kind=kind, budget={"candidates": 2})
    assert all(tally[fault] for fault in kind.faults)
    assert tally["attempts"] > tally["jobs"] > 20
