import gc
import os
import shutil
import socket
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from support import CHANGE_LOG_FIELDS, Workspace

from sievework.pipelines.runner import ray_session

pytest.register_assert_rewrite("brute_force", "store_machine")
os.environ.pop("RAY_ADDRESS", None)
gc.set_threshold(100_000)  # with the default, collections take a quarter of the import time

# `pytest --hypothesis-profile=random` draws new examples. Each property must hold for any seed.
settings.register_profile(
    "random",
    derandomize=False,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("seeded", settings.get_profile("random"), derandomize=True)
settings.load_profile("seeded")

NON_UNIT_MARKERS = {"slow", "ray", "models", "cluster", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Add the markers `ray` and `unit`. The Ray tests run in one process and share its cluster."""
    for item in items:
        if "ray_cluster" in item.fixturenames:
            item.add_marker("ray")
            item.add_marker(pytest.mark.xdist_group("ray"))
        if NON_UNIT_MARKERS.isdisjoint(marker.name for marker in item.iter_markers()):
            item.add_marker("unit")
    # With the quick tests last, no worker is idle while another finishes a slow one.
    items.sort(key=lambda item: item.get_closest_marker("unit") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fail a test that connects to Ray, itself or in a fixture, without using `ray_cluster`."""
    if "ray_cluster" in item.fixturenames:
        return (yield)

    def refuse_connection():
        pytest.fail('The test starts Ray. Use the `ray_cluster` fixture, or pass engine="inline".')

    with mock.patch.object(ray_session, "connect_to_ray", refuse_connection):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def beam_caches():
    from beam_caches import install_caches

    install_caches()


@pytest.fixture(scope="session")
def ray_cluster():
    """The embedded Ray cluster that all tests share. The product binds it to loopback."""
    os.environ["PYTHONPATH"] = os.pathsep.join(  # so that workers can import the test helpers
        filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")])
    )
    ray_session.connect_to_ray()
    import ray

    yield
    ray.shutdown()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def keyed_workspace(tmp_path):
    """A workspace whose input is a change log, with a key, a timestamp and an operation."""
    return Workspace(tmp_path, input=CHANGE_LOG_FIELDS)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The model name of `tiny_encoder`. A test may also install a model named `replaceable`."""
    from tiny_encoder import install_encoder

    from sievework.pipelines.inference import conversion

    cache_directory, get_real_directory = (
        tmp_path_factory.mktemp("encoders"),
        conversion.get_model_directory,
    )

    def get_model_directory(name):
        is_test_model = name in ("tiny", "replaceable")
        return cache_directory / name if is_test_model else get_real_directory(name)

    with mock.patch.object(conversion, "get_model_directory", get_model_directory):
        yield install_encoder("tiny")


@pytest.fixture
def signing_key(tmp_path, monkeypatch):
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, path = Ed25519PrivateKey.generate(), tmp_path / "key.pem"
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    monkeypatch.setenv("SIEVEWORK_SIGNING_KEY", str(path))
    return key


@pytest.fixture(params=["", "secret"], ids=["without-key", "with-key"])
def optional_secret_key(request, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", request.param)
    return request.param


@pytest.fixture
def refusing_address():
    """A loopback `host:port` that the test has bound without listening, so connections fail."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    loopback_flag = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=executable, args=[loopback_flag])
        yield browser.new_page()
        browser.close()
