import ipaddress

import psutil
import pytest


@pytest.fixture
def processes(ray_cluster):
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def test_embedded_ray_uses_only_loopback(processes):
    addresses = {
        ipaddress.ip_address(endpoint.ip)
        for process in processes
        for connection in process.net_connections("inet")
        for endpoint in (connection.laddr, connection.raddr)
        if endpoint
    }
    assert addresses
    for address in addresses:
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_embedded_ray_starts_no_api_server(processes):
    """The API server is the part of Ray that queries cloud metadata addresses."""
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
