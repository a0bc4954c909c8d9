"""Tiny random checkpoints of each supported family, in that family's file formats and with its vocabulary.

Each ``write_*`` function returns the family's documented way to tokenize a sequence, which the tests use as an oracle.
"""

import json
import re

import sentencepiece
import tokenizers
import torch
import transformers
from sentencepiece import sentencepiece_model_pb2

ESM_TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWCXBUZO.-", "<null_1>", "<mask>"]
T5_RESIDUES = "ALGVSREDTIPKFQNYMHWCXBOUZ"
WIDTH = 16
DEPTH = 3


def write_esm_checkpoint(directory, **options):
    config = transformers.EsmConfig(
        vocab_size=len(ESM_TOKENS),
        hidden_size=WIDTH,
        num_hidden_layers=DEPTH,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=1026,
        pad_token_id=1,
        mask_token_id=32,
        token_dropout=True,
        initializer_range=0.3,
        **options,
    )
    model = transformers.EsmForMaskedLM(config)
    config.save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(ESM_TOKENS))
    write_sharded_pickles(model, directory)
    return transformers.EsmTokenizer(directory / "vocab.txt").encode


def write_esm1b(directory):
    return write_esm_checkpoint(directory, position_embedding_type="absolute", emb_layer_norm_before=True)


def write_esm2(directory):
    return write_esm_checkpoint(directory, position_embedding_type="rotary")


def write_esmc(directory):
    config = transformers.EsmcConfig(
        hidden_size=WIDTH, num_hidden_layers=DEPTH, num_attention_heads=2, intermediate_size=32, initializer_range=0.3
    )
    transformers.EsmcForMaskedLM(config).save_pretrained(directory)
    tokenizer = transformers.EsmcTokenizer()
    tokenizer.save_pretrained(directory)
    return tokenizer.encode


def write_prott5(directory):
    write_sharded_pickles(create_t5(directory, "relu"), directory)
    processor = write_sentencepiece_model(directory, "WORD", [f"▁{residue}" for residue in T5_RESIDUES])
    (directory / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    return lambda sequence: processor.encode(" ".join(re.sub("[UZOB]", "X", sequence)), add_eos=True)


def write_prostt5(directory):
    encode_prott5 = write_prott5(directory)
    added_tokens = [*"acdefghiklmnpqrstvwy", "<fold2AA>", "<AA2fold>"]
    token_ids = {token: token_id for token_id, token in enumerate(added_tokens, 128)}
    (directory / "added_tokens.json").write_text(json.dumps(token_ids))
    return lambda sequence: [token_ids["<AA2fold>"], *encode_prott5(sequence)]


def write_ankh(directory):
    create_t5(directory, "gated-gelu").save_pretrained(directory)
    pieces = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>", *T5_RESIDUES)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=2))
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(directory / "tokenizer.json"))
    (directory / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "T5Tokenizer"}))
    return lambda sequence: tokenizer.encode(list(sequence), is_pretokenized=True).ids


def write_ankh3(directory):
    create_t5(directory, "gated-silu").save_pretrained(directory)
    processor = write_sentencepiece_model(directory, "UNIGRAM", [*T5_RESIDUES, "[NLU]", "[S2S]"])
    return lambda sequence: processor.encode("[NLU]" + sequence, add_eos=True)


def create_t5(directory, activation):
    """Write the configuration of an encoder-decoder model, and return the model."""
    config = transformers.T5Config(
        vocab_size=150, d_model=WIDTH, d_kv=8, d_ff=32, num_layers=DEPTH, num_heads=2, feed_forward_proj=activation
    )
    config.save_pretrained(directory)
    return transformers.T5ForConditionalGeneration(config)


def write_sentencepiece_model(directory, model_type, pieces):
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.MergeFrom(
        sentencepiece_model_pb2.TrainerSpec(model_type=model_type, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    )
    model.normalizer_spec.add_dummy_prefix = model_type == "WORD"
    for piece, piece_type in (("<pad>", "CONTROL"), ("</s>", "CONTROL"), ("<unk>", "UNKNOWN")):
        model.pieces.add(piece=piece, type=piece_type)
    for piece in pieces:
        model.pieces.add(piece=piece, type="USER_DEFINED" if piece.startswith("[") else "NORMAL")
    (directory / "spiece.model").write_bytes(model.SerializeToString())
    return sentencepiece.SentencePieceProcessor(str(directory / "spiece.model"))


def write_sharded_pickles(model, directory):
    """Write the weights as two .bin shards with an index, as ESM-2 3B is published."""
    weights = model.state_dict()
    weight_map = {name: f"pytorch_model-0000{1 + index % 2}-of-00002.bin" for index, name in enumerate(weights)}
    for shard in set(weight_map.values()):
        torch.save({name: weight for name, weight in weights.items() if weight_map[name] == shard}, directory / shard)
    (directory / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


WRITERS = [write_esm1b, write_esm2, write_esmc, write_prott5, write_prostt5, write_ankh, write_ankh3]
