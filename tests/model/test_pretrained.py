"""Loading each family of pretrained models. Only ESM-2 has its real weights here."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from checkpoints import DEPTH, WIDTH, WRITERS, write_ankh, write_esm2, write_esmc, write_prostt5
from helpers import MODEL, generate_sequence, patch_untrained_baseline
from safetensors.torch import load_file, save_file

import catalog
from catalog import CatalogError
from catalog.model.download import locate_checkpoint
from catalog.model.encoder import Encoder
from catalog.model.pretrained import PretrainedModel

CPU = torch.device("cpu")


@pytest.fixture
def directory():
    torch.manual_seed(0)
    Path("checkpoint").mkdir()
    return Path("checkpoint")


@pytest.mark.parametrize("write_checkpoint", WRITERS)
def test_padded_batch_matches_the_documented_tokenization_of_single_sequences(directory, write_checkpoint):
    encode = write_checkpoint(directory)
    rng = np.random.default_rng(0)
    sequences = ["M", "MKXBZUOJJA", *(generate_sequence(rng, length) for length in (30, 200))]
    model = PretrainedModel(str(directory))
    reference_model = transformers.AutoModel.from_pretrained(directory).eval()
    if reference_model.config.is_encoder_decoder:
        reference_model = reference_model.encoder
    assert (model.layers, model.width) == (list(range(1, DEPTH + 1)), WIDTH)
    for sequence, states in zip(sequences, model.embed(sequences).split(list(map(len, sequences))), strict=True):
        outputs = reference_model(torch.tensor([encode(sequence.replace("J", "X"))]), output_hidden_states=True)
        expected = torch.stack(outputs.hidden_states[1:], dim=2)[0, -1 - len(sequence) : -1]
        torch.testing.assert_close(states, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("write_checkpoint", WRITERS)
def test_longest_sequence_is_embedded_and_a_longer_one_is_refused(directory, write_checkpoint):
    write_checkpoint(directory)
    encoder = Encoder(str(directory), CPU)
    sequence = generate_sequence(np.random.default_rng(0), encoder.max_length)
    assert encoder([sequence])[sequence].shape == (encoder.max_length, DEPTH * WIDTH)
    with pytest.raises(CatalogError, match=r"reads at most (1,022|2,046)\."):
        encoder([sequence + "A"])


@pytest.mark.slow
@pytest.mark.parametrize("write_checkpoint", [write_esm2, write_esmc, write_prostt5])
def test_lora_trains_every_attention_projection_and_is_restored(trained_directory, directory, write_checkpoint):
    write_checkpoint(directory)
    with patch_untrained_baseline():
        summary = catalog.train(
            trained_directory / "shards", out="run", model=str(directory), lora_rank=2, epochs=1, width=8, batch_size=64
        )
    adapters = [tensor for name, tensor in load_file("run/model.safetensors").items() if "lora_B" in name]
    assert len(adapters) == 4 * DEPTH
    assert all(tensor.dtype == torch.float32 and tensor.any() for tensor in adapters)
    assert catalog.evaluate("run").f1 == pytest.approx(summary.val_f1, abs=0.005)


def test_fingerprint_covers_every_weight_and_the_token_ids_but_not_the_file_format(directory):
    write_esm2(directory)
    model = PretrainedModel(str(directory))
    model.network.save_pretrained("converted")
    tokens = (directory / "vocab.txt").read_text()
    Path("converted/vocab.txt").write_text(tokens)
    fingerprints = [model.compute_fingerprint()]
    assert PretrainedModel("converted").compute_fingerprint() == fingerprints[0]
    Path("converted/vocab.txt").write_text(tokens.replace("L\nA", "A\nL"))
    fingerprints.append(PretrainedModel("converted").compute_fingerprint())
    for name, weight in model.network.named_parameters():
        if not name.startswith("contact_head"):
            weight.view(-1)[-1] += 1e-3
            fingerprints.append(model.compute_fingerprint())
    assert len(set(fingerprints)) == len(fingerprints) > 50


def test_fingerprint_of_esm2_is_the_one_that_stored_runs_have():
    """A release of transformers that renamed a weight would make stored runs unreadable."""
    assert PretrainedModel(MODEL).compute_fingerprint().startswith("4b4c81062ac59ebf")


def test_run_refuses_other_token_embeddings(trained_directory):
    shutil.copytree(locate_checkpoint(MODEL, print), "copy")
    shutil.copytree(trained_directory / "runs/first", "run")
    Path("run/run.json").write_text(Path("run/run.json").read_text().replace(MODEL, "copy"))
    assert "model='copy'" in repr(catalog.Aligner("run"))
    weights = {name: tensor.clone() for name, tensor in load_file("copy/model.safetensors").items()}
    weights["esm.embeddings.word_embeddings.weight"][5] *= 2
    Path("copy/model.safetensors").unlink()
    save_file(weights, "copy/model.safetensors")
    with pytest.raises(CatalogError, match="other weights"):
        catalog.Aligner("run")


def test_incomplete_or_unsupported_checkpoints_are_refused(directory):
    with pytest.raises(CatalogError, match=r"no valid config\.json"):
        PretrainedModel(str(directory))
    write_ankh(directory)
    weights = {name: tensor.clone() for name, tensor in load_file(directory / "model.safetensors").items()}
    del weights["encoder.block.1.layer.0.SelfAttention.k.weight"]
    save_file(weights, directory / "model.safetensors")
    with pytest.raises(CatalogError, match=r"lacks 1 of the weights .* encoder\.block\.1\.layer\.0\.SelfAttention\.k"):
        PretrainedModel(str(directory))
    (directory / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(CatalogError, match="could not be loaded"):
        PretrainedModel(str(directory))
    (directory / "tokenizer.json").unlink()
    with pytest.raises(CatalogError, match="tokenizer files are missing"):
        PretrainedModel(str(directory))
    (directory / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(CatalogError, match=r"model_type 'bert'.* use encoder"):
        PretrainedModel(str(directory))


def test_model_that_does_not_fit_on_the_device_gives_advice(directory, monkeypatch):
    write_esm2(directory)
    monkeypatch.setattr(transformers.EsmModel, "to", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(CatalogError, match=r"do not fit .* another device"):
        Encoder(str(directory), CPU)


class DirectoryCreatingPickle:
    def __reduce__(self):
        return os.mkdir, ("code-ran",)


def test_code_in_a_checkpoint_never_runs(directory):
    write_esm2(directory)
    (directory / "custom.py").write_text("import os; os.mkdir('code-ran')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model", "AutoTokenizer": ["custom.Tokenizer", None]}
    config = json.loads((directory / "config.json").read_text()) | {"auto_map": auto_map}
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "tokenizer_config.json").write_text(json.dumps({"auto_map": auto_map}))
    assert PretrainedModel(str(directory)).width == WIDTH
    torch.save({"weight": DirectoryCreatingPickle()}, next(directory.glob("*.bin")))
    with pytest.raises(CatalogError, match="could not be loaded"):
        PretrainedModel(str(directory))
    assert not Path("code-ran").exists()
