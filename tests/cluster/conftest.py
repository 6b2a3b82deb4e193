import json
import os
import shutil
import socket
import subprocess

import pytest
from distributed import Client

from tests.cluster.processes import PATIENCE, Cluster, free_ports, until

KEY, SECRET = "test-access-key", "test-secret-4f9a1c"


@pytest.fixture(scope="session")
def two_workers(tmp_path_factory):
    """A scheduler and two workers that tests leave as they found them."""
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        for _ in range(2):
            cluster.add_worker(AWS_EC2_METADATA_DISABLED="true")
        yield cluster


@pytest.fixture(scope="module")
def client(two_workers):
    """Work runs on the cluster inside `with on(client):`, and here outside it."""
    with Client(two_workers.address, timeout=PATIENCE, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=PATIENCE)
        yield client


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The storage options of a SeaweedFS server with the empty bucket `s3://bucket`."""
    import s3fs

    if (weed := shutil.which("weed")) is None:
        pytest.skip("put SeaweedFS's `weed` on the PATH, as .ci/run does")
    folder = tmp_path_factory.mktemp("s3")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    services = ("s3", "master", "volume", "filer")
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
    }
    options = {
        "key": KEY,
        "secret": SECRET,
        "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}",
    }

    def listening():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    words = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
    environment = os.environ | {"TMPDIR": str(folder)}
    with (
        pytest.MonkeyPatch.context() as patch,
        open(folder / "log", "w") as log,
        subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            until(listening)
            s3fs.S3FileSystem(**options).mkdir("bucket")
            yield options
        finally:
            server.kill()
