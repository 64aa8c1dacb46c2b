import pytest

from tests.cluster.harness import Cluster, private_database


@pytest.fixture
def cluster(transactional_db, tmp_path_factory, request):
    if "server" in request.fixturenames:
        request.getfixturevalue("server")  # It must outlast the nodes.
    # A short path, since the nodes' TMPDIR is in it, and a socket's path has a limit.
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()
    for node in cluster.nodes:
        print(f"--- {node.name}, process {node.pid}\n{node.output[-6000:]}")  # Shown if the test failed.


@pytest.fixture
def server(transactional_db, tmp_path):
    """A database that the test may stop. On SQLite there is no server, and this is None."""
    with private_database(tmp_path) as server:
        yield server
