"""A head, two workers, SeaweedFS and Prometheus. `make test-cluster` runs this file."""

import json
import re
import subprocess
import urllib.parse
import urllib.request

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
import yaml
from services import (
    HEAD_HOST,
    ROOT,
    SECRETS,
    Services,
    allocate_port,
    is_listening,
    kill_process_tree,
    render_compose_config,
    wait_until,
)
from support import Workspace, edit_words, make_text

# Each job starts its own workers and shards, whose imports take minutes on two busy cores.
JOB_TIMEOUT = 480
pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]


class Cluster(Services):
    def start_services(self):
        self.seaweedfs_process = self.start_seaweedfs()
        self.start_node("ray-head", f"--ray-client-server-port={allocate_port()}")
        wait_until(lambda: is_listening(self.ports[8265]))
        self.workers = [self.start_node("ray-worker", "--num-cpus=1") for _ in range(2)]
        self.s3 = s3fs.S3FileSystem(
            key=SECRETS["AWS_ACCESS_KEY_ID"],
            secret=SECRETS["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=self.get_environment()["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )
        wait_until(lambda: self.s3.exists("corpus") or self.s3.mkdir("corpus"))

    def submit_job(self, *arguments, flags=(), cwd=None, **environment_overrides):
        """Start `sievework submit` with `arguments`. Its only secret is RAY_AUTH_TOKEN."""
        environment = {
            name: self.get_environment()[name] for name in ("PATH", "HOME", "RAY_AUTH_TOKEN")
        }
        address = f"http://127.0.0.1:{self.ports[8265]}"
        command = ["sievework", "submit", "--address", address, *flags, "--", *map(str, arguments)]
        pipe_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            command,
            env=environment | environment_overrides,
            cwd=cwd or self.directory,
            **pipe_options,
        )

    def run_local_command(self, *arguments):
        return subprocess.run(
            ["sievework", *arguments], env=self.get_environment(), capture_output=True, text=True
        )

    def read_table(self, store):
        paths = sorted(self.s3.glob(f"{store}/data/*.parquet"))
        return pa.concat_tables(pq.read_table(pa.BufferReader(self.s3.cat(path))) for path in paths)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    services = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        services.start_services()
        yield services
    finally:
        services.stop_processes()


class StorePair:
    """Two stores with the same input: a local one built inline, and one on S3 built by jobs."""

    def __init__(self, cluster, directory):
        self.cluster, self.workspace, self.input_count = cluster, Workspace(directory), 0
        self.inputs, self.store = (
            f"s3://corpus/{directory.name}/{part}" for part in ("in", "store")
        )

    def add_input(self, row_count=400):
        self.input_count += 1
        rows = [
            {
                "source": "web",
                "text": edit_words(
                    make_text(index % (row_count // 2) + 99 * self.input_count), index % 3
                ),
            }
            for index in range(row_count)
        ]
        path = self.workspace.write_records(f"{self.input_count}.jsonl", rows)
        self.cluster.s3.put_file(path, f"{self.inputs}/{path.name}")
        self.workspace.run()

    def submit_run(self, *extra_arguments, **options):
        tuning_arguments = ["--preset", "dedup", "--set", "tuning.batch_bytes=40KB"]
        return self.cluster.submit_job(
            "run",
            self.inputs,
            "--store",
            self.store,
            "--json",
            *tuning_arguments,
            *extra_arguments,
            **options,
        )

    def list_task_manifests(self):
        return self.cluster.s3.glob(f"{self.store}/work/*/*/receipt.json")

    def assert_stores_match(self):
        assert self.cluster.run_local_command("verify", "--store", self.store).returncode == 0
        assert self.cluster.read_table(self.store) == self.workspace.read_table()


@pytest.fixture
def store_pair(cluster, tmp_path):
    return StorePair(cluster, tmp_path)


def wait_for_job(process, exit_code=0):
    output, log = process.communicate(timeout=JOB_TIMEOUT)
    assert process.returncode == exit_code, log
    assert not any(secret in output + log for secret in SECRETS.values())
    return json.loads(output) if exit_code == 0 else log


def test_compose_file_pins_images_binds_loopback_and_requires_secrets(cluster):
    for name in SECRETS:
        assert name in render_compose_config({key: "x" for key in SECRETS if key != name}).stderr
    for service in cluster.compose_services.values():
        assert re.search(r":v?\d+\.\d+", service["image"])
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}


def test_full_incremental_and_rollback_jobs_match_inline_run(store_pair, cluster, tmp_path):
    store_pair.add_input()
    assert wait_for_job(store_pair.submit_run("--mode", "full"))["read"] == 400
    store_pair.assert_stores_match()
    first_table = store_pair.workspace.read_table()
    store_pair.add_input()
    assert wait_for_job(store_pair.submit_run("--set", "tuning.shards=5"))["checkpoint"] == "2"
    store_pair.assert_stores_match()
    store_arguments = ["--store", store_pair.store, "--json"]
    wait_for_job(
        cluster.submit_job("run", "--mode", "rollback", "--checkpoint", 1, *store_arguments)
    )
    assert cluster.read_table(store_pair.store) == first_table
    for command in (
        ["log"],
        ["explain", "--record", "1"],
        ["diff", "1", "2", "--output", f"{store_pair.inputs}-diff.jsonl"],
        ["export", f"{store_pair.inputs}-export"],
        ["forget", "--record", "1", "--yes"],
        ["gc", "--keep-last", "1"],
        ["verify"],
    ):
        result = cluster.run_local_command(*command, *store_arguments)
        assert result.returncode == 0, result.stderr
    assert cluster.read_table(store_pair.store) == first_table.slice(1)
    stored_bytes = b"".join(
        cluster.s3.cat(store_pair.store, recursive=True, on_error="omit").values()
    )
    assert not any(secret.encode() in stored_bytes for secret in SECRETS.values())


def test_submit_uploads_config_files_and_returns_exit_codes(store_pair, cluster, tmp_path):
    store_pair.add_input(10)
    (tmp_path / "own.py").write_text(
        "def shout(batch):\n    return batch.rewrite('shout', str.upper)\n"
    )
    (tmp_path / "words.txt").write_text(store_pair.workspace.read_column()[0].split()[5])
    (tmp_path / "my.yaml").write_text("steps: [own:shout]\nfilter.blocklist.words: words.txt")
    assert "Did you mean" in wait_for_job(store_pair.submit_run("--set", "nothing=1"), 2)
    assert "refused the token" in wait_for_job(store_pair.submit_run(RAY_AUTH_TOKEN="wrong"), 2)
    result = wait_for_job(store_pair.submit_run("--config", "my.yaml", cwd=tmp_path))
    assert (result["changes"], result["reasons"]["blocked_word"]) == ({"shout": 10}, 2)
    assert store_pair.submit_run(flags=["--no-wait"]).communicate()[0].startswith("raysubmit_")


def test_plain_ray_job_submit_works(store_pair, cluster):
    store_pair.add_input(10)
    submit_command = [
        "ray",
        "job",
        "submit",
        "--address",
        f"http://127.0.0.1:{cluster.ports[8265]}",
        "--",
    ]
    run_command = [
        "sievework",
        "run",
        store_pair.inputs,
        "--store",
        store_pair.store,
        "--preset",
        "dedup",
    ]
    subprocess.run(
        [*submit_command, *run_command],
        env=cluster.get_environment(),
        check=True,
        capture_output=True,
    )
    store_pair.assert_stores_match()


def test_store_that_is_not_shared_between_nodes_is_refused(store_pair, cluster):
    store_pair.add_input(10)
    # Each process has its own working directory, as each node would have its own disk.
    store = "/proc/self/cwd/store"
    process = subprocess.run(
        ["sievework", "run", store_pair.inputs, "--store", store],
        env=cluster.get_environment() | {"RAY_ADDRESS": f"{HEAD_HOST}:{cluster.ports[6379]}"},
        cwd=store_pair.workspace.inputs,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "cannot see" in process.stderr) == (2, True), process.stderr


def test_prometheus_has_data_for_every_panel_and_alert(store_pair, cluster):
    store_pair.add_input()
    wait_for_job(store_pair.submit_run())
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    targets = [f"{host}:{port}" for host, port in cluster.exporters]
    (scrape_config,) = config["scrape_configs"]
    del scrape_config["dns_sd_configs"]
    scrape_config |= {"scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (cluster.directory / "ray_token").write_text(SECRETS["RAY_AUTH_TOKEN"])
    scrape_config["authorization"]["credentials_file"] = "ray_token"
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
    (cluster.directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    cluster.compose_services["prometheus"]["command"] = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
    ]
    address = f"127.0.0.1:{cluster.ports[9090]}"
    server = cluster.start_service(
        "prometheus", f"--web.listen-address={address}", command_prefix=["prometheus"]
    )

    def get_json(path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{address}/api/v1/{path}"
        ) as response:
            return json.load(response)["data"]

    def wait_for_series(expression):
        return wait_until(
            lambda: get_json(f"query?query={urllib.parse.quote(expression)}")["result"], 30
        )

    panels = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
    alerts = wait_until(lambda: get_json("rules")["groups"])[0]["rules"]
    assert len(alerts) == 4
    for expression in [panel["targets"][0]["expr"] for panel in panels] + [
        alert["query"].rpartition(">")[0] for alert in alerts
    ]:
        assert wait_for_series(expression)
    assert wait_for_series(f'sum(ray_sievework_rows{{store="{store_pair.store}"}}) == 400')
    assert wait_for_series(
        f'count(ray_sievework_bloom_fill{{store="{store_pair.store}"}} > 0.3) == 3'
    )
    kill_process_tree(server)


def test_run_survives_replacement_of_node_with_shards(store_pair, cluster):
    store_pair.add_input()
    wait_for_job(store_pair.submit_run())
    store_pair.add_input(2000)
    job = store_pair.submit_run()
    wait_until(
        lambda: (
            cluster.s3.glob(f"{store_pair.store}/objects/ledger/*")[12:]
            or store_pair.list_task_manifests()[30:]
        )
    )

    def has_shards(worker):
        return any(
            "Shard" in "".join(process.cmdline())
            for process in psutil.Process(worker.pid).children(recursive=True)
        )

    shard_worker = next(filter(has_shards, cluster.workers))
    kill_process_tree(shard_worker)
    assert job.poll() is None
    cluster.workers[cluster.workers.index(shard_worker)] = cluster.start_node(
        "ray-worker", "--num-cpus=1"
    )
    assert wait_for_job(job)["read"] == 2000
    store_pair.assert_stores_match()


def test_run_resumes_after_s3_outage(store_pair, cluster):
    store_pair.add_input(2000)
    job = store_pair.submit_run()
    wait_until(store_pair.list_task_manifests)
    kill_process_tree(cluster.seaweedfs_process)
    _, log = job.communicate(timeout=JOB_TIMEOUT)
    assert job.returncode in (1, 2) and "Traceback" not in log, log
    cluster.seaweedfs_process = cluster.start_seaweedfs()
    wait_until(lambda: cluster.s3.cat(f"{store_pair.inputs}/1.jsonl"))
    assert wait_for_job(store_pair.submit_run())["reused_tasks"] > 0
    store_pair.assert_stores_match()


def test_only_one_of_two_concurrent_jobs_commits(store_pair, cluster):
    store_pair.add_input(400)
    jobs = [store_pair.submit_run("--set", "tuning.shards=1") for _ in range(2)]
    logs = [job.communicate(timeout=JOB_TIMEOUT)[1] for job in jobs]
    assert sorted(job.returncode for job in jobs) == [0, 1], logs
    assert "Another run" in "".join(logs)
    store_pair.assert_stores_match()
