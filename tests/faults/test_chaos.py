"""Short chaos runs. `make chaos` is the long one."""

from devtools.chaos import setups
from devtools.chaos.run import Run


def assert_survives(setup, *, kills):
    def enough():
        faults = run.faults
        return (
            faults.kills.total() >= kills
            and faults.service_faults
            and len(run.workload.history.searches) > 150
        )

    run = Run(setup, seed=1)
    run.prepare()
    run.go(enough)
    assert run.passed, run.report()
    assert run.verdict.checked["whole documents"], run.report()


def test_the_embedded_set_up_keeps_its_promises_under_faults(tmp_path):
    with setups.embedded(tmp_path) as setup:
        assert_survives(setup, kills=3)


def test_the_cluster_set_up_keeps_its_promises_under_faults(tmp_path, kafka, s3, postgres):
    with setups.cluster(tmp_path, running=(kafka, s3, postgres)) as setup:
        assert_survives(setup, kills=1)
