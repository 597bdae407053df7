"""Each expected value is computed by hand or by simpler code."""

import math

import numpy as np
import pytest
from support import Workspace, make_text
from tiny_encoder import VOCABULARY, make_sentence

import sievework
from sievework.pipelines.metrics import geometry
from sievework.store.store import Store

ENGLISH_TEXT = "The river runs through the old town, and people walk along it in the evening."
CHINESE_TEXT = "这条河流经古老的小镇，傍晚时分人们喜欢沿着河边散步聊天。"


def test_duplicate_rate_decay_collisions_and_source_shift(workspace):
    rows = [("a", 1), ("a", 2), ("a", 1), ("b", 1)]
    first_metrics = workspace.ingest(
        [{"source": name, "text": make_text(seed)} for name, seed in rows]
    ).metrics
    assert (
        first_metrics["duplicate_rate"],
        first_metrics["collisions"],
        first_metrics["source_shift"],
    ) == (
        0.5,
        0.25,
        0.25,
    )
    assert first_metrics["duplicate_decay"] is None
    second_metrics = workspace.ingest(
        [{"source": "b", "text": make_text(seed)} for seed in (1, 3, 4, 5, 6)]
    ).metrics
    assert (second_metrics["duplicate_rate"], second_metrics["duplicate_decay"]) == pytest.approx(
        (0.2, 0.6)
    )
    metrics_by_source = sievework.log(workspace.store)[0].source_metrics
    assert [metrics_by_source[name]["duplicate_rate"] for name in "ab"] == pytest.approx([1 / 3, 1])


def test_repetition_and_valid_length(workspace):
    # 6 5-grams, of which the last repeats the first; 16 5-grams; 1 5-gram.
    metrics = workspace.ingest(["a b c d e a b c d e", make_text(1, 20), "短" * 9 + "文"]).metrics
    assert metrics["repetition"] == pytest.approx(1 / (6 + 16 + 1))
    assert metrics["valid_length"] == pytest.approx(1 / 3)


def test_language_shift(workspace):
    metrics = workspace.ingest([ENGLISH_TEXT, CHINESE_TEXT, CHINESE_TEXT, CHINESE_TEXT]).metrics
    assert metrics["language_shift"] == pytest.approx(0.25)


def test_coherence_is_cosine_of_kept_and_input_term_weights(workspace):
    metrics = workspace.ingest(["x", "y", "y", "y"]).metrics
    kept_weights = [math.log(5), math.log(5 / 3)]
    input_weights = [math.log(5), 3 * math.log(5 / 3)]
    norms = math.hypot(*kept_weights) * math.hypot(*input_weights)
    assert metrics["coherence"] == pytest.approx(np.dot(kept_weights, input_weights) / norms)


def test_quality_is_mean_of_quality_score_column(tmp_path):
    workspace = Workspace(tmp_path, quality_score=True)
    metrics = workspace.ingest([ENGLISH_TEXT, CHINESE_TEXT, "# # #"]).metrics
    assert metrics["quality"] == pytest.approx(np.mean(workspace.read_column("quality_score")))


def test_k_anonymity_covers_all_runs(tmp_path):
    workspace = Workspace(tmp_path, metrics={"quasi_identifiers": ["zip", "year"]})
    quasi_identifiers = [(1, 1980)] * 3 + [(1, 1990)] * 2
    rows = [
        {"zip": zip_code, "year": year, "text": make_text(index)}
        for index, (zip_code, year) in enumerate(quasi_identifiers)
    ]
    assert workspace.ingest(rows).metrics["k_anonymity"] == 2
    assert workspace.ingest([{"zip": 1, "year": 1990, "text": "x"}]).metrics["k_anonymity"] == 3


@pytest.mark.slow
def test_sample_is_independent_of_batch_size(tmp_path):
    rows = [
        {"source": "ab"[index < 30], "text": make_text(index % 400, index % 30)}
        for index in range(600)
    ]
    measurements = []
    for batch_bytes in (5000, 1 << 20):
        workspace = Workspace(
            tmp_path / str(batch_bytes),
            metrics={"sample": 100},
            tuning={"batch_bytes": batch_bytes},
        )
        workspace.ingest(rows)
        measurements.append(Store(workspace.store).head.snapshot.metrics)
    assert measurements[0] == measurements[1]
    assert 70 < measurements[0].sampled < 130


AXES = np.eye(8)


def test_entropy_of_vector_clusters():
    assert geometry.compute_entropy(AXES.repeat(5, axis=0)) == pytest.approx(1)
    skewed_vectors = AXES.repeat([8, 2, 1, 1, 1, 1, 1, 1], axis=0)  # 1/2, 1/8, and six of 1/16
    assert geometry.compute_entropy(skewed_vectors) == pytest.approx(
        (1 / 2 + 3 / 8 + 6 * 4 / 16) / 3
    )


def test_centrality_and_diversity():
    expected = {"centrality": 5**0.5 / 3, "diversity": 2 / 3}
    assert geometry.compute_spread(AXES[[0, 0, 1]]) == pytest.approx(expected)


def test_orthogonal_vector_is_an_outlier():
    distances, outlier_mask = geometry.find_outliers(AXES[[0] * 20 + [1]])
    assert (distances[-1], list(np.flatnonzero(outlier_mask))) == (pytest.approx(1), [20])


@pytest.mark.slow
def test_label_errors_are_flagged(tmp_path, encoder):
    semantic_settings = {"model": encoder, "threshold": 1}
    workspace = Workspace(
        tmp_path, metrics={"label": "topic"}, dedup={"semantic": semantic_settings}
    )
    topics = [" ".join(VOCABULARY[:15]), " ".join(VOCABULARY[15:30])]
    rows = [
        {"topic": index % 2, "text": f"{topics[index % 2]} {make_sentence(index)}"}
        for index in range(60)
    ]
    rows[10]["topic"], rows[21]["topic"] = 1, 0
    assert workspace.ingest(rows).metrics["label_errors"] == pytest.approx(2 / 60)
    assert Store(workspace.store).head.snapshot.metrics.flagged["label_error"].keys() == {11, 22}


@pytest.mark.models
def test_mean_toxicity(tmp_path):
    from sievework.pipelines.steps.filters.toxicity import score_toxicity

    texts = [ENGLISH_TEXT, "You are a stupid worthless idiot and I hate you."]
    metrics = Workspace(tmp_path, metrics={"toxicity": True}).ingest([*texts, CHINESE_TEXT]).metrics
    assert metrics["toxicity"] == pytest.approx(
        score_toxicity("unitary/toxic-bert", texts).mean(), 1e-3
    )


def test_coverage_counts_only_passed_checks(tmp_path):
    policy_path = tmp_path / "ours.yaml"
    policy_path.write_text(
        "name: Ours\nchecks:\n- {title: a, redacts: [EMAIL]}\n- {title: b, redacts: [DATE]}\n"
        "- {title: c, metric: toxicity, max: 1}\n- {title: d}\n"
        "- {title: e, metric: duplicate_rate, max: 0}\n"
    )
    workspace = Workspace(tmp_path, "standard", metrics={"policies": [str(policy_path)]})
    assert workspace.ingest([ENGLISH_TEXT]).metrics["coverage"] == 2 / 5
    outcomes = [check.outcome for check in Store(workspace.store).head.snapshot.metrics.checks]
    assert outcomes == ["passed", "failed", "not run", "not run", "passed"]


def test_metric_out_of_bounds_holds_run_back(tmp_path):
    workspace = Workspace(tmp_path, guard={"metrics": {"valid_length": {"min": 0.9}}})
    workspace.ingest([ENGLISH_TEXT])
    message = r"valid_length is 0.00%, and must be at least"
    with pytest.raises(sievework.HeldBackError, match=message):
        workspace.ingest(["short"])
    assert workspace.read_column() == [ENGLISH_TEXT]
    assert workspace.run(accept=True).kept == 1


def test_guard_on_uncomputed_metric_holds_run_back(workspace):
    with pytest.raises(sievework.HeldBackError, match=r"set metrics.toxicity"):
        workspace.ingest([CHINESE_TEXT], set={"guard.metrics.toxicity.max": 0.1})
