"""The output folder: BIDS derivatives, a record per session, their table and the quality page."""

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import natural_order, write_table
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.files import (
    Outputs,
    atomic_path,
    checksum,
    clear_drafts,
    refuse_foreign,
    refuse_inputs,
)
from nimdtl._utils.html import Report, render
from nimdtl._utils.sidecars import sidecar_files
from nimdtl.atlases import Atlas
from nimdtl.preprocessing._quality import SCORES
from nimdtl.preprocessing._sessions import Session
from nimdtl.preprocessing._task import PICTURE, Options, Outcome

QUALITY_PAGE = "quality.html"
TABLE = "participants.tsv"
_RECORD = "quality.json"
_DESCRIPTION = "dataset_description.json"
_COLUMNS = ("participant_id", "session_id", "status", *SCORES, "problem")
# BIDS has no names for the first two, and allows the table only one row per person.
_BEYOND_BIDS = f"*quality.*\n*_mod.nii.gz\n{TABLE}\n"
_INTERRUPTED = Outcome(problem="The run was interrupted. Run it again.")

# Only a low value of these suggests a fault.
_FIT_SCORES = ("affine_r", "template_r", "cnr", "pet_r")
_FEWEST_FOR_OUTLIERS = 8
_FENCE_IQRS = 3


def atlas_entity(atlas: Atlas) -> str:
    return "seg-" + re.sub("[^a-z0-9]", "", atlas.name)


def _write_json(content: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(
            f"{path} is damaged ({error}). Delete its folder, and run again."
        ) from error


def checksums(session: Session) -> list[list[int]]:
    """The size and checksum of each input."""
    paths = [session.t1, *(file for pet in session.pets for file in (pet, *sidecar_files(pet)))]
    paths += [file for path in paths if path.is_dir() for file in sorted(path.rglob("*"))]
    paths += [path.with_suffix(".img") for path in paths if path.suffix == ".hdr"]
    return [checksum(path) if path.is_file() else [] for path in paths]


class Derivatives:
    """A folder whose maps were all made with one `atlas` and one set of `options`."""

    def __init__(self, root: Path, atlas: Atlas, options: Options) -> None:
        self.root = root
        self.atlas = atlas
        self.options = options
        self.outputs = Outputs(root)
        # Not in the system's temporary folder, where a killed run's scans would stay for good.
        self.scratch = root / ".nimdtl-scratch"
        self.pipeline = {
            "method": options.method,
            **{name: version(name) for name in ("nimdtl", "picsl-greedy", "SimpleITK")},
            **vars(options),
            "pet_window": options.pet_window and list(options.pet_window),
            "atlas": f"{atlas.name} ({atlas.digest[:12]})",
        }

    def prepare(self, sessions: list[Session], *, overwrite: bool) -> None:
        """Start the folder, unless that would mix these maps with others."""
        made_by = _read_json(self.root / _DESCRIPTION).get("GeneratedBy") or [{}]
        if made_by[0].get("Name") != "nimdtl" and any(self.root.glob("[!.]*")):
            raise ValueError(f"{self.root} holds other files. Give `out` (--out) an empty folder.")
        names = f"{atlas_entity(self.atlas)}_dseg.tsv"
        self.outputs.check([TABLE, QUALITY_PAGE, names], overwrite=True)
        replaced = sessions if overwrite else []
        redone = {session.name for session in replaced}
        unlike = [
            record
            for record in self.records()
            if record["status"] != "failed"
            and record["pipeline"] != self.pipeline
            and record["name"] not in redone
        ]
        if unlike:
            earlier = unlike[0]["pipeline"]
            changes = ", ".join(
                f"{key} {earlier.get(key)}, not {value}"
                for key, value in self.pipeline.items()
                if earlier.get(key) != value
            )
            raise ValueError(
                f"{self.root} holds maps made with {changes} "
                f"({some_of(record['name'] for record in unlike)}). Maps from different pipelines "
                "must not be mixed: give a new folder, or redo all with `overwrite` (--overwrite)."
            )
        scans = [path for one in sessions for path in (one.t1, *one.pets)]
        refuse_inputs((path for one in sessions for path in self._recorded(one)), scans)
        for session in replaced:
            self._refuse_foreign(session)
        clear_drafts(self.root)
        self.scratch.mkdir(exist_ok=True)
        # All go now, so that an interrupted run leaves no old map among the new.
        for session in replaced:
            self.delete(session)
        description = {
            "Name": "nimdtl preprocess",
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [
                {
                    "Name": "nimdtl",
                    "Version": self.pipeline["nimdtl"],
                    "Description": self.options.method,
                }
            ],
        }
        # The user may add to these two, so only an unchanged one is replaced.
        description_path, ignored = self.root / _DESCRIPTION, self.root / ".bidsignore"
        if not description_path.exists() or description_path in self.outputs.earlier():
            _write_json(description, self.outputs.drafts / _DESCRIPTION)
        if not ignored.exists():
            (self.outputs.drafts / ignored.name).write_text(_BEYOND_BIDS)
        write_table(self.atlas.lut, self.outputs.drafts / names)
        self.outputs.publish(keep_earlier=True)

    def _record_path(self, session: Session) -> Path:
        return self.root.joinpath(*session.entities, f"{session.name}_{_RECORD}")

    def is_finished(self, session: Session, inputs: list[list[int]]) -> bool:
        """Whether scans with these checksums succeeded, and all their files are still there."""
        path = self._record_path(session)
        record = _read_json(path)
        return (
            record.get("status") == "ok"
            and record["inputs"] == inputs
            and all((path.parent / name).exists() for name in record["checksums"])
        )

    def _recorded(self, session: Session) -> dict[Path, list[int]]:
        """A session's files from an earlier run, and their checksums."""
        path = self._record_path(session)
        return {
            path.parent / name: stamp
            for name, stamp in _read_json(path).get("checksums", {}).items()
            if (path.parent / name).resolve().is_relative_to(path.parent.resolve())
        }

    def _refuse_foreign(self, session: Session, new: Iterable[Path] = ()) -> None:
        """Raise if redoing a session would replace a file that the user wrote or changed."""
        recorded = self._recorded(session)
        own = (path for path in recorded if path.is_file() and recorded[path] == checksum(path))
        refuse_foreign([*new, *recorded], own)

    def delete(self, session: Session) -> None:
        """Delete what an earlier run wrote for a session, and nothing else."""
        for path in [*self._recorded(session), self._record_path(session)]:
            path.unlink(missing_ok=True)

    def store(
        self, session: Session, inputs: list[list[int]], outcome: Outcome, results: Path
    ) -> None:
        """Replace a session's files with those in `results`."""
        path = self._record_path(session)
        files = sorted(file.relative_to(results).as_posix() for file in results.glob("**/*.*"))
        self._refuse_foreign(session, (path.parent / name for name in files))
        self.delete(session)
        record = {
            "name": session.name,
            "t1": str(session.t1),
            "pet": ", ".join(map(str, session.pets)),
            "inputs": inputs,
            "pipeline": self.pipeline,
            "checksums": {name: checksum(results / name) for name in files},
        }
        # No file is ever there without a record that lists it.
        _write_json(record | asdict(_INTERRUPTED), path)
        for name in files:
            with atomic_path(path.parent / name) as draft:
                shutil.move(results / name, draft)
        _write_json(record | asdict(outcome), path)

    def records(self) -> list[dict[str, Any]]:
        """Those of earlier runs too."""
        paths = self.root.glob(f"sub-*/**/sub-*_{_RECORD}")
        return sorted(map(_read_json, paths), key=lambda record: natural_order(record["name"]))


def tabulate(records: list[dict[str, Any]]) -> pd.DataFrame:
    """A row per session: ids, status, scores and problem."""
    table = pd.DataFrame(
        dict(zip(("participant_id", "session_id"), record["name"].split("_"), strict=False))
        | {"status": record["status"], "problem": record["problem"]}
        | record["scores"]
        for record in records
    )
    always = ("participant_id", "status", "icv", "problem")
    return table.reindex(columns=[name for name in _COLUMNS if name in table or name in always])


def _unusual(table: pd.DataFrame) -> list[list[str]]:
    """For each row, the scores that lie far below the rest of the study's."""
    scores = table.filter(_FIT_SCORES).where(table["status"] == "ok")
    low, high = scores.quantile(0.25), scores.quantile(0.75)
    far = (scores < low - _FENCE_IQRS * (high - low)) & (scores.count() >= _FEWEST_FOR_OUTLIERS)
    return [[SCORES[name].title for name in scores.columns[row]] for row in far.to_numpy(bool)]


def quality_page(records: list[dict[str, Any]], table: pd.DataFrame) -> Report:
    """The page links to its pictures, which for thousands of scans would not fit in it."""
    sessions: list[dict[str, Any]] = [
        record
        | {
            "unusual": unusual,
            "pictures": [
                "/".join([*record["name"].split("_"), name])
                for name in record.get("checksums", ())
                if name.endswith(PICTURE)
            ],
        }
        for record, unusual in zip(records, _unusual(table), strict=True)
    ]
    sessions.sort(
        key=lambda row: (
            row["status"] == "ok",
            not row["unusual"],
            row["scores"].get("template_r", 0),
        )
    )
    return render(
        "quality.html",
        title="Preprocessing quality",
        sessions=sessions,
        scores={name: score for name, score in SCORES.items() if name in table},
    )
