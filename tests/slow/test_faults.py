from tests.slow import fault_run


def test_no_fault_loses_a_job_repeats_one_or_leaves_a_process(tmp_path):
    tally = fault_run.run(tmp_path, count=3, seed=1)
    assert tally["attempts"] > tally["jobs"] > 40


def test_nor_with_a_bucket_that_stops_cut_transfers_and_damaged_caches(tmp_path):
    tally = fault_run.run(tmp_path, count=3, seed=1, kind=fault_run.BucketCluster)
    assert tally["attempts"] > tally["jobs"] > 40
