"""The quality page: every session's scores and picture, with the doubtful ones first."""

from typing import Any

import pandas as pd

from nimdtl._html import Report, render
from nimdtl.preprocessing._scores import SCORES
from nimdtl.preprocessing._task import PICTURE

# Only a low value of these suggests a fault.
_FIT_SCORES = ("affine_r", "template_r", "cnr", "pet_r")
_FEWEST_FOR_OUTLIERS = 8
_FENCE_IQRS = 3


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
