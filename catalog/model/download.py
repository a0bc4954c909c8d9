"""Find a pretrained checkpoint's directory, and download it from the Hugging Face hub if it is not cached."""

import fnmatch
import json
from collections.abc import Callable
from pathlib import Path

import huggingface_hub

from catalog.errors import CatalogError, format_option

CONFIG_FILE = "config.json"
_VOCABULARY_FILES = ("vocab.txt", "tokenizer.json", "spiece.model")
_TOKENIZER_FILES = (*_VOCABULARY_FILES, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
# The unsharded file of each weight format, in order of preference, and the pattern that also matches its shards.
_WEIGHT_PATTERNS = {"model.safetensors": "model*.safetensors*", "pytorch_model.bin": "pytorch_model*.bin*"}


def locate_checkpoint(name: str, validate_config: Callable[[Path], object]) -> Path:
    """Return the directory of the checkpoint ``name``. The hub is contacted only if the cached copy is incomplete.

    A download fetches the configuration, the tokenizer's data and one format of the weights, and never any code.
    huggingface_hub shows its progress if stderr is a terminal.

    Args:
        name: A directory, or a hub name.
        validate_config: Called with the directory that has the configuration, before any weights are downloaded.
    """
    if Path(name).is_dir():
        return Path(name)
    try:
        cached_config = huggingface_hub.try_to_load_from_cache(name, CONFIG_FILE)
        if isinstance(cached_config, str) and _is_complete(Path(cached_config).parent):
            return Path(cached_config).parent
        file_names = huggingface_hub.list_repo_files(name)
        directory = Path(huggingface_hub.hf_hub_download(name, CONFIG_FILE)).parent
        validate_config(directory)
        weight_files_by_format = (fnmatch.filter(file_names, pattern) for pattern in _WEIGHT_PATTERNS.values())
        weight_files: list[str] = next(filter(None, weight_files_by_format), [])
        # The weights come last, so that a directory with complete weights also has every tokenizer file. Unlike
        # snapshot_download, hf_hub_download shows the progress within a file.
        for file_name in [*sorted({*file_names} & {*_TOKENIZER_FILES}), *weight_files]:
            huggingface_hub.hf_hub_download(name, file_name)
        return directory
    except CatalogError:
        raise
    except Exception as error:  # The HTTP client's exceptions have no common base class with huggingface_hub's.
        raise CatalogError(
            f"The model {name} is not a directory, and could not be downloaded from the Hugging Face hub: "
            f"{summarize_error(error)} Check the name and the connection, and run the command again. Without a "
            f"network, give {format_option('model')} a directory that contains the checkpoint."
        ) from error


def summarize_error(error: Exception) -> str:
    """Return the first line of the message of ``error`` as a sentence, or its class name if it has no message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ") + "."


def _is_complete(directory: Path) -> bool:
    """Return whether ``directory`` has a vocabulary, and all weight files of one format."""
    has_vocabulary = any((directory / file_name).is_file() for file_name in _VOCABULARY_FILES)
    return has_vocabulary and any(_has_weights(directory, file_name) for file_name in _WEIGHT_PATTERNS)


def _has_weights(directory: Path, unsharded_file_name: str) -> bool:
    """Return whether ``directory`` has the file ``unsharded_file_name``, or every shard that its index lists."""
    index_path = directory / f"{unsharded_file_name}.index.json"
    if not index_path.is_file():
        return (directory / unsharded_file_name).is_file()
    return all((directory / shard).is_file() for shard in json.loads(index_path.read_bytes())["weight_map"].values())
