import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "public_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where STREAM_CLF_NO_SKIP is set, a skipped test fails."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("STREAM_CLF_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, where no skip is allowed: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets. If STREAM_CLF_DATA names it, it must be there."""
    if "STREAM_CLF_DATA" in os.environ:
        return Path(os.environ["STREAM_CLF_DATA"]).resolve(strict=True)
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("set STREAM_CLF_DATA to the folder of public data sets")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """Two real worker processes. Work runs on them inside `with Client(cluster):`."""
    from distributed import LocalCluster

    environment = dict(os.environ)  # LocalCluster leaves its thread limits in ours
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as local:
        yield local
    os.environ.clear()
    os.environ.update(environment)
