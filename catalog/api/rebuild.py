"""Read the recipe of an export, locate its input files, and compare a rebuilt catalog with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from catalog.audit.scheme_query import materialize_scheme
from catalog.errors import CatalogError, format_command, format_option
from catalog.results.building import RecipeCheck
from catalog.settings import SPLITS, ColumnOptions
from catalog.shards.manifest import (
    MANIFEST_FILENAME,
    Manifest,
    Recipe,
    compute_content_digests,
    compute_scheme_fingerprint,
    read_manifest,
    read_split_manifests,
)
from catalog.shards.recipe import build_recipe, build_recipe_without_contents
from catalog.store.checksums import store_column_options
from catalog.store.database import Database
from catalog.store.tables.schemes import Scheme
from catalog.support.files import compute_checksum


@dataclass
class Rebuild:
    """The manifest and recipe of an export that ``build`` is to reproduce."""

    manifest: Manifest
    recipe: Recipe
    search_paths: list[Path]
    """The candidate files, and the directories in which to look for the files that the recipe names."""

    @classmethod
    def from_manifest(cls, path: Path, search_paths: Sequence[Path]) -> Rebuild:
        """Load the recipe at ``path``: a manifest under any name, or the directory of a split or of an export.

        Inputs are looked for in ``search_paths``, then in the working directory, and then beside the manifest.
        """
        if path.is_dir():
            path = path / next(iter(read_split_manifests(path)), "") / MANIFEST_FILENAME
        if not path.is_file():
            raise CatalogError(
                f"There is no file {path}. Give {format_option('recipe')} the manifest.json of an export."
            )
        manifest = read_manifest(path.parent, path.name)
        if manifest.recipe is None:
            raise CatalogError(
                f"{path} is from cath-catalog 0.1.0, and contains no recipe. Run {format_command('export')} again."
            )
        for name in (entry["name"] for entry in manifest.recipe.inputs):
            if name in (".", "..") or name != Path(name).name:
                raise CatalogError(f"{path} lists the input {name!r}, but expected a file name without a directory.")
        pair_options = manifest.recipe.pairs
        if manifest.format_version < 3 and pair_options and pair_options.get("negative_kind") == "auto":
            pair_options["negative_kind"] = "dissimilar-first"  # As in sql/migrations/2/pair_requests.sql.
        export_directories = [path.parent, path.parent.parent] if path.parent.name in SPLITS else [path.parent]
        return cls(manifest, manifest.recipe, [*search_paths, Path(), *export_directories])

    def find_sources(self) -> list[Path]:
        """Return the paths of the recipe's ingest sources, or an empty list unless all of them are found."""
        paths = [
            self._find_file(entry["name"], entry["sha256"]) for entry in self.recipe.inputs if entry["role"] == "source"
        ]
        return [path for path in paths if path] if all(paths) else []

    def get_release(self) -> str:
        """Return the CATH release to download when the recipe's sources are not found."""
        if self.recipe.release is None:
            names = ", ".join(entry["source"] for entry in self.manifest.sources)
            raise CatalogError(f"Name the files or the directory that the recipe was built from: {names}.")
        return self.recipe.release

    def find_inputs(self, role: str, used_by: str) -> list[Path]:
        """Return the paths of the recipe's inputs with this ``role`` and ``used_by``. Raise if one is missing."""
        paths = []
        for entry in self.recipe.inputs:
            if (entry["role"], entry["used_by"]) == (role, used_by):
                if not (path := self._find_file(entry["name"], entry["sha256"])):
                    keyword = {"holdout": "holdouts", "labels": "labels", "split": "from_files"}.get(role)
                    hint = f", or pass it with {format_option(keyword)}" if keyword else ""
                    raise CatalogError(
                        f"The recipe needs the {role} file {entry['name']}. Put it in the working directory{hint}."
                    )
                paths.append(path)
        return list(dict.fromkeys(paths))

    def find_input(self, role: str, used_by: str, *, required: bool) -> Path | None:
        """Return the first such input. If the recipe lists none, raise if it is ``required``, and else return None."""
        if paths := self.find_inputs(role, used_by):
            return paths[0]
        if required:
            raise CatalogError(
                f"The recipe does not name the {role} file of {used_by!r}, because cath-catalog 0.1.0 did not record "
                "it. Pass that file to the original catalog again, and repeat the export."
            )
        return None

    def store_column_options(self, database: Database) -> None:
        """Store the recipe's column choices under the names that its files have here, so that they apply to them."""
        checksums = {(entry["role"], entry["name"]): entry["sha256"] for entry in self.recipe.inputs}
        for row in self.recipe.columns or []:
            if path := self._find_file(row["name"], checksums.get((row["role"], row["name"]), "")):
                store_column_options(
                    database, row["role"], path, ColumnOptions.parse(row["id_columns"], row["split_column"])
                )

    def _find_file(self, name: str, sha256: str) -> Path | None:
        """Return a file with the checksum ``sha256``, or else one called ``name``, or None.

        A file that is itself one of ``search_paths`` may match by checksum under any name.
        """
        name_matches = [path for path in self.search_paths if path.name == name]
        name_matches += [path for directory in self.search_paths if name and (path := directory / name).exists()]
        candidates = [*(path for path in self.search_paths if path.is_file()), *name_matches]
        return next((path for path in candidates if compute_checksum(path) == sha256), next(iter(name_matches), None))

    def differs_from_stored(self, database: Database, name: str) -> bool:
        """Return whether a stored scheme ``name`` conflicts with the recipe. An interrupted rebuild's does not."""
        if (scheme := database.get_row(Scheme, scheme=name)) is None:
            return False
        actual = build_recipe_without_contents(database, scheme)
        expected = self.recipe
        actual_checksums, expected_checksums = (
            {entry["sha256"] for entry in recipe.inputs if entry["role"] in ("pairs", "split")}
            for recipe in (actual, expected)
        )
        has_same_groups = (actual.split, actual.held_out_groups) == (expected.split, expected.held_out_groups)
        return not (
            has_same_groups and actual.pairs in (None, expected.pairs) and actual_checksums <= expected_checksums
        )

    def compare_with_recipe(self, database: Database, name: str, has_moved_groups: bool) -> RecipeCheck:
        """Compare the rows, input checksums and tool versions of the rebuilt scheme ``name`` with the recipe's.

        ``has_moved_groups`` says whether groups had to be reassigned to match the recipe, which adds a note.
        """
        with materialize_scheme(database, name) as stored_query:
            scheme_query = stored_query.select_test_partition(self.manifest.partition)
            row_type = self.manifest.what
            actual = build_recipe(
                scheme_query, database.load_scheme(name), row_type, compute_content_digests(scheme_query, row_type)
            )
            has_same_assignments = compute_scheme_fingerprint(scheme_query) == self.manifest.fingerprint
        differing_splits = [split for split in SPLITS if actual.contents[split] != self.recipe.contents[split]]
        same_rows = has_same_assignments and not differing_splits
        notes = []
        if has_moved_groups:
            notes.append(
                "The recipe's groups were assigned before later holdouts or domains, or by another version, and were "
                "taken over from it."
            )
        if not same_rows:
            notes.append(
                f"The {self.manifest.what} of {', '.join(differing_splits)} differ."
                if differing_splits
                else "Some domains differ."
            )
        checksums = {entry["sha256"] for entry in actual.inputs}
        if changed_inputs := [entry["name"] for entry in self.recipe.inputs if entry["sha256"] not in checksums]:
            notes.append(f"No input has the checksum of: {', '.join(changed_inputs)}.")
        notes += [
            f"The recipe has {tool} {expected_version}, and this build {actual.versions.get(tool)}."
            for tool, expected_version in self.recipe.versions.items()
            if expected_version != actual.versions.get(tool)
        ]
        return RecipeCheck(same_rows=same_rows, notes=notes)
