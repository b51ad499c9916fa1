"""The network on the template, and how its volumes reach the maps."""

import numpy as np
import pytest

from nimdtl.atlases import load_atlas
from nimdtl.maskers import GMMasker
from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._hippocampus import fill_with_grey, match_volumes, segment_hippocampi
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._registration import Warp

ATLAS = load_atlas("cerebra")
NAME_OF = dict(zip(ATLAS.ids, ATLAS.names, strict=True))


def test_volumes_follow_the_scan_and_not_the_matrix(monkeypatch):
    """The template, with its left side a fifth narrower, in another contrast."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("onnxruntime")
    centre = template.centre()
    points = centre.points()
    points[0] = np.where(points[0] < 0, np.minimum(-24 + (points[0] + 24) / 0.8, 0), points[0])
    scan = centre.with_data(1000 + 3 * centre.at(points, extend=True))
    found = segment_hippocampi(scan, Warp(np.eye(4)))
    volumes = {NAME_OF[region]: structure.total_ml() for region, structure in found.items()}
    for name, error in [("Hippocampus", 0.04), ("Amygdala", 0.07)]:
        assert volumes[f"Left {name}"] / volumes[f"Right {name}"] == pytest.approx(0.8, abs=error)


def test_a_structure_is_grey_matter_and_the_other_tissues_give_way():
    fractions = np.float32([[0.2, 0.6, 0, 0.5], [0.2, 0.2, 0.9, 0], [0.6, 0.2, 0.1, 0.5]])
    brain = Raster(np.ones((1, 1, 4)), np.eye(4))
    structure = brain.with_data(np.float32([[[1, 0.6, 0.5, 0]]]))
    fill_with_grey(fractions.reshape(3, 1, 1, 4), brain, {99: structure})
    expected = [[0, 0.3, 0, 0.5], [1, 0.6, 0.9, 0], [0, 0.1, 0.1, 0.5]]
    np.testing.assert_allclose(fractions, expected, atol=1e-6)


def test_the_masker_finds_the_matched_volumes_and_the_rest_as_it_was():
    planted = {99: 1.5, 70: 2.0, 48: 5.0, 19: 0.6}
    structures = {
        id_: Raster(np.full((1, 1, 1), 1000 * ml), np.eye(4)) for id_, ml in planted.items()
    }
    grey = template.output_grid().with_data(0.7 * template.output_grid().data)
    masker = GMMasker().set_output(transform="pandas")
    before = masker.fit_transform([grey.image()]).iloc[0]
    match_volumes(grey, structures)
    after = masker.transform([grey.image()]).iloc[0]
    names = [NAME_OF[region] for region in planted]
    np.testing.assert_allclose(after[names], list(planted.values()), rtol=0.02)
    np.testing.assert_allclose(
        after.drop(names).filter(like="Temporal"), before.filter(like="Temporal")
    )
    assert after["Left Entorhinal"] == pytest.approx(before["Left Entorhinal"], rel=0.03)
