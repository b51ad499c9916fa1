from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components

from nimdtl.atlases import load_atlas
from nimdtl.plotting import plot_surface_map
from nimdtl.plotting._surface import hemisphere, parcels


def coloured(ax):
    """For each view's caption, the places across it (0 to 1) of its strongly blue pixels."""
    pixels = np.asarray(ax.images[0].get_array(), int)
    blue = pixels[..., 2] - pixels[..., 0] > 40
    found = {}
    for text in ax.texts[:8]:
        (x, y), name = text.get_position(), " ".join(text.get_text().split())
        half = 210 if "=" in name else 270
        across = np.nonzero(blue[max(int(y) - 374, 0) : int(y), int(x) - half : int(x) + half])[1]
        if across.size > 100:
            found[name] = across / (2 * half)
    return found


def test_left_is_left_and_the_front_is_where_it_belongs(ax):
    views = coloured(plot_surface_map({"lh_precuneus_thickness": -1}, ax=ax))
    assert {"Left, medial", "Left, x = −5"} <= set(views)
    assert not any(name.startswith("Right") for name in views)
    # Seen from the middle, the left hemisphere faces right.
    assert views["Left, medial"].mean() < 0.35


def test_a_deep_structure_shows_in_the_slices_alone(ax):
    views = coloured(plot_surface_map({"Right-Hippocampus": -1}, ax=ax))
    assert all(name.startswith("L y") for name in views)
    assert views["L y = −22 R"].min() > 0.55


def test_cerebras_parcels_are_whole_and_cover_the_cortex():
    atlas = load_atlas("cerebra")
    for side, labels in parcels(atlas).items():
        mesh = hemisphere(side)
        assert 0.04 < np.mean(labels == 0) < 0.08  # The medial wall, which is in one piece too.
        regions = np.unique(labels[labels > 0])
        # The Desikan-Killiany-Tourville protocol has 31 regions in each hemisphere.
        assert [atlas.names[one - 1].split()[0].lower() for one in regions] == [side] * 31
        for one in (0, *regions):
            assert connected_components(mesh.average[labels == one][:, labels == one])[0] == 1


def test_a_lone_region_stored_right_to_left_stays_where_it_is(ax):
    labels = np.zeros((91, 109, 91), np.uint8)
    labels[65:75, 30:42, 48:60] = 1  # Around x = -49, y = -55, z = 35.
    affine = np.array([[-2, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1.0]])
    atlas = load_atlas(nibabel.Nifti1Image(labels, affine), lut=["Patch"])
    assert set(coloured(plot_surface_map({"Patch": -1}, atlas=atlas, ax=ax))) == {"Left, lateral"}
    points = hemisphere("left").pial[parcels(atlas)["left"] == 1]
    assert np.abs(points - (-49, -55, 35)).max() < 20

    affine[1, 3] += 200
    elsewhere = load_atlas(nibabel.Nifti1Image(labels, affine), lut=["Patch"])
    with pytest.raises(ValueError, match="outside the brain of MNI space"):
        plot_surface_map({"Patch": -1}, atlas=elsewhere)


def test_a_region_whose_interval_holds_zero_is_faint(result, ax):
    table = pd.DataFrame({"region": ["Left Precuneus", "Right Precuneus"], "model": "stage"})
    table = table.assign(pattern=1, cohort_effect=-1, cohort_effect_low=-2)
    result = replace(result, regions=table.assign(cohort_effect_high=[0.1, -0.1]))
    views = coloured(plot_surface_map(result, "cohort_effect", ax=ax))
    assert "Right, medial" in views
    assert "Left, medial" not in views
    assert "no model, no prior" in ax.get_title("left")
