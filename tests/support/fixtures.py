"""Fixtures for tests of the whole product."""

from contextlib import closing

import pytest

from tests.support.driver import Driver


def cluster_config(request):
    """Fresh resources on the real services."""
    kafka, s3, postgres, chroma = map(request.getfixturevalue, ("kafka", "s3", "postgres", "chroma"))
    return {
        "log": {"url": kafka.new_topic_url()},
        "store": {"url": s3.new_bucket_url()},
        "catalog": {"url": postgres.new_database_url()},
        "vectors": {"url": chroma.url},
    }


@pytest.fixture
def embedded(tmp_path):
    with closing(Driver(tmp_path / "index")) as driver:
        yield driver


@pytest.fixture
def cluster(request, tmp_path):
    with closing(Driver(tmp_path / "cluster", **cluster_config(request))) as driver:
        yield driver


@pytest.fixture(params=["embedded", "cluster"])
def anywhere(request):
    return request.getfixturevalue(request.param)
