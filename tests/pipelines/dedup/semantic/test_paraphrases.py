from unittest import mock

import numpy as np
import pytest
import tiny_encoder
from support import Workspace
from tiny_encoder import make_paraphrase, make_sentence

import sievework
from sievework.actors.index import ann
from sievework.pipelines.dedup.semantic.indexing import fit_whitening
from sievework.pipelines.inference.embedder import Embedder

SEMANTIC_REASON = "semantic_duplicate"


@pytest.fixture(params=[False, True], ids=["vectors", "compact"])
def workspace(request, tmp_path, encoder):
    return Workspace(tmp_path, dedup={"semantic": {"model": encoder, "compact": request.param}})


def test_paraphrases_are_dropped_within_and_across_runs(workspace):
    workspace.ingest([make_sentence(1), make_sentence(2), make_paraphrase(make_sentence(1))])
    workspace.ingest([make_paraphrase(make_sentence(2)), make_sentence(3), ""])
    assert workspace.read_reasons() == [None, None, SEMANTIC_REASON, SEMANTIC_REASON, None, None]
    assert workspace.explain(record=4).duplicate_of_record == 2
    workspace.verify()


def test_copy_of_paraphrase_is_not_embedded_and_references_kept_record(workspace):
    texts = [make_sentence(1), *[make_paraphrase(make_sentence(1))] * 3, make_sentence(1)]
    with mock.patch.object(
        Embedder, "embed_texts", autospec=True, side_effect=Embedder.embed_texts
    ) as embed_spy:
        workspace.ingest(texts)
    embedded_texts = [
        text for call in embed_spy.call_args_list for text in call.args[1] if text in texts
    ]
    assert sorted(embedded_texts) == sorted(set(texts))
    assert [row["duplicate_of"] for row in workspace.read_ledger()] == [None, 1, 1, 1, 1]


def test_paraphrases_differing_in_protected_values_are_kept(workspace):
    value_pairs = [("5 mg", "50 mg"), ("", "not"), ("糖尿病", "颈椎病"), ("buy", "sell")]
    texts = []
    for seed, (left_value, right_value) in enumerate(value_pairs):
        texts += [
            f"{make_sentence(seed)} {left_value}",
            f"{make_paraphrase(make_sentence(seed))} {right_value}",
        ]
    workspace.ingest(texts)
    assert workspace.read_column() == texts


@pytest.mark.slow
def test_long_text_is_embedded_without_truncation(workspace):
    prefix = " ".join(map(make_sentence, range(20)))
    suffixes = [
        " ".join(map(make_sentence, range(first_seed, first_seed + 7))) for first_seed in (100, 200)
    ]
    workspace.ingest(
        [
            f"{prefix} {suffixes[0]}",
            make_paraphrase(f"{prefix} {suffixes[1]}"),
            make_paraphrase(f"{prefix} {suffixes[0]}"),
        ]
    )
    assert workspace.read_reasons() == [None, None, SEMANTIC_REASON]


@pytest.mark.slow
def test_higher_of_two_source_thresholds_applies(tmp_path, encoder):
    semantic_settings = {"model": encoder, "threshold": 0.8, "thresholds": {"notes": 0.999}}
    workspace = Workspace(tmp_path, dedup={"semantic": semantic_settings})
    workspace.ingest(
        [
            {"source": source, "text": make_sentence(index)}
            for index, source in enumerate(["notes", "web"])
        ]
    )
    workspace.ingest(
        [
            {"source": "web", "text": make_paraphrase(make_sentence(index))[:-5]}
            for index in range(2)
        ]
    )
    assert workspace.read_reasons() == [None, None, None, SEMANTIC_REASON]


@pytest.mark.slow
def test_paraphrased_paragraphs_are_removed(tmp_path, encoder):
    semantic_settings = {"model": encoder, "level": "paragraph"}
    workspace = Workspace(tmp_path, dedup={"passages": True, "semantic": semantic_settings})
    workspace.ingest(
        [
            f"{make_sentence(1)}\n\n{make_sentence(2)}",
            f"{make_paraphrase(make_sentence(2))}\n\n{make_sentence(3)}",
        ]
    )
    workspace.ingest([f"{make_sentence(1)}\n\n{make_paraphrase(make_sentence(3))}"])
    assert workspace.read_column()[1:] == [make_sentence(3)]
    assert workspace.read_reasons() == [None, None, "repeated_passages"]


@pytest.mark.slow
def test_changed_model_with_same_name_is_refused(tmp_path, encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Workspace(
        tmp_path, dedup={"semantic": {"model": tiny_encoder.install_encoder("replaceable")}}
    )
    workspace.ingest([make_sentence(1)])
    tiny_encoder.install_encoder("replaceable", width=32)
    (tmp_path / "replaceable").write_text("a changed file at the model's path reloads it")
    with pytest.raises(sievework.UsageError, match="--mode full"):
        workspace.ingest([make_sentence(2)])


@pytest.mark.slow
def test_trained_index_survives_erasure_and_resharding(tmp_path, encoder):
    workspace = Workspace(tmp_path, dedup={"semantic": {"model": encoder}})
    with mock.patch.object(ann, "MAX_EXACT_SEARCH_SIZE", 100):
        workspace.ingest(list(map(make_sentence, range(600))))
        sievework.forget(store=workspace.store, records=1, yes=True)
        result = workspace.ingest(
            [make_paraphrase(make_sentence(index)) for index in range(100)],
            set={"tuning.shards": 3},
        )
    assert result.reasons == {SEMANTIC_REASON: 99}


def test_whitening_keeps_principal_axes_and_balances_bits():
    deviations = np.array([10, 5, 3, 0.1, 0.1, 0.1])  # the first two have 93% of the variance
    vectors = 7 + np.random.default_rng(0).standard_normal((4000, 6)) * deviations
    transform = fit_whitening(vectors)
    assert np.linalg.matrix_rank(transform[:-1], 1e-5) == 3
    assert np.allclose((vectors @ transform[:-1] + transform[-1] > 0).mean(axis=0), 0.5, atol=0.04)
    axis_weights = np.linalg.norm(transform[:3], axis=1) * deviations[:3]
    assert axis_weights.max() < 1.4 * axis_weights.min()


@pytest.mark.models
@pytest.mark.parametrize("model", [None, "sentence-transformers/all-MiniLM-L6-v2"])
def test_real_models_drop_only_the_paraphrase(tmp_path, model):
    workspace = Workspace(
        tmp_path, dedup={"semantic": {"model": model} if model else True, "near": False}
    )
    prefix = "The committee met in the town hall and talked about the harvest and the roads. " * 20
    distinct_texts = [
        "The patient was given 5 mg of morphine for the pain.",
        "The patient was given 50 mg of morphine for the pain.",
        "The patient was not given 5 mg of morphine for the pain.",
        "患者既往患糖尿病，服药控制血糖。",
        "患者既往患颈椎病，服药控制疼痛。",
        prefix + "Volcanoes form where magma reaches the surface of the planet. " * 9,
        prefix + "The violin is tuned in fifths and played with a horsehair bow. " * 9,
        "A man with a hard hat is dancing.",
    ]
    workspace.ingest([*distinct_texts, "A man wearing a hard hat is dancing."])
    assert workspace.read_reasons() == [*[None] * len(distinct_texts), SEMANTIC_REASON]
