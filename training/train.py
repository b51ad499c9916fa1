"""Train the network that segments the hippocampus and amygdala. README.md says how."""

import argparse
import os
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from synthesis import GRID, POINTS, cubic, make_lobe, scan_patch, vary_anatomy
from torch import Tensor, nn
from torch.nn import functional

from nimdtl.preprocessing._dicom import as_image
from nimdtl.preprocessing._hippocampus import PATCH_SHAPE, SIDES, patch_pose, standardise
from nimdtl.preprocessing._raster import Raster, move
from nimdtl.preprocessing._registration import align, deform, remove_bias

# More threads would make the registration vary.
os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

# The hippocampus and amygdala, on each side.
FREESURFER_CODES = ((17, 18), (53, 54))
CEREBRA_CODES = (48, 19)
WIDTHS = (32, 48, 64)
PATCHES_PER_UPDATE = 2
STEPS_PER_ANATOMY = 40
ANATOMIES_KEPT = 150
# After this share of the steps, the network labels the third head, which then joins the others.
SELF_LABELLING = 0.25


class Convolution(nn.Module):
    """Its kernel is kept as a matrix, which Muon needs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, size, size, size, inputs), stride
        self.weight = nn.Parameter(nn.init.kaiming_normal_(torch.empty(outputs, inputs * size**3)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.view(self.shape).permute(0, 4, 1, 2, 3)
        return functional.conv3d(x, kernel, self.bias, self.stride, (self.shape[1] - 1) // 2)


class UNet(nn.Module):
    """Levels of 2, 4 and 8 mm. No layer normalises: that would hide a structure's size."""

    def __init__(self) -> None:
        super().__init__()
        finer = (1, *WIDTHS[:-1])
        self.down = nn.ModuleList(map(Convolution, finer, WIDTHS, (4, 2, 2), (2, 2, 2)))
        self.encode = nn.ModuleList(map(Convolution, WIDTHS, WIDTHS))
        self.decode = nn.ModuleList(map(Convolution, WIDTHS, WIDTHS))
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(*widths, 2, 2)
            for widths in zip(WIDTHS, (3, *finer[1:]), strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Logits of the background, the hippocampus and the amygdala."""
        skips = []
        for down, encode in zip(self.down, self.encode, strict=True):
            x = down(x).relu()
            x = encode(x).relu()
            skips.append(x)
        x = 0
        for decode, up in zip(self.decode[::-1], self.up[::-1], strict=True):
            x = x + skips.pop()
            x = up(x + decode(x).relu())
        return x


def read(path: Path) -> Raster:
    image = nib.load(path)
    return Raster(image.get_fdata(dtype=np.float32), image.affine)


def cut(scan: Raster, pose: np.ndarray) -> np.ndarray:
    """The intensities of the lobe that lies at `pose`."""
    scan = scan.blurred_for(1)
    return cubic(scan.data, move(np.linalg.inv(scan.affine) @ pose, POINTS))


def both_sides(scan: Raster) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each lobe's intensities, and its pose."""
    matrix, stripped = align(scan.blurred_for(2, kept=0.8), seed=0)
    scan = remove_bias(scan, matrix)
    warp = deform(scan, matrix, seed=0, stripped=stripped, fast=False)
    for side in SIDES:
        pose = patch_pose(warp, side)
        yield cut(scan, pose), pose


def labelled_lobes(data: Path) -> Iterator[np.ndarray]:
    def lobe(values: np.ndarray, pose: np.ndarray, labels: Raster, codes: tuple) -> np.ndarray:
        shares = [labels.with_data(labels.data == code).at(move(pose, POINTS)) for code in codes]
        return make_lobe(values, np.array(shares))

    head, atlas = (
        read(data / "cerebra" / f"mni_icbm152_{name}_tal_nlin_sym_09c.nii.gz")
        for name in ("t1", "CerebrA")
    )
    yield lobe(cut(head, SIDES[1]), SIDES[1], atlas, CEREBRA_CODES)
    for person in ("sub-0001", "sub-0002"):
        scan, labels = (
            read(data / "aomic_t1" / f"{person}_{name}.mgz")
            for name in ("orig", "aparc.DKTatlas+aseg")
        )
        for (values, pose), codes in zip(both_sides(scan), FREESURFER_CODES, strict=True):
            yield lobe(values, pose, labels, codes)


@torch.no_grad()
def model_labelled_lobes(data: Path, network: UNet) -> Iterator[np.ndarray]:
    with (
        tempfile.TemporaryDirectory() as name,
        tarfile.open(data / "dicom_t1/dicoms.tar.xz") as tar,
    ):
        tar.extractall(Path(name, "dicom"), filter="data")
        scan = read(as_image(Path(name, "dicom"), Path(name, "nifti")))
    margins = (np.array(GRID.data.shape) - PATCH_SHAPE) // 2
    box = tuple(slice(margin, -margin) for margin in margins)
    for values, _ in both_sides(scan):
        labels = np.zeros((2, *values.shape), np.float32)
        patch = torch.from_numpy(standardise(values[box]))[None, None]
        labels[:, *box] = network(patch).softmax(1)[0, 1:].numpy()
        yield make_lobe(values, labels)


def loss_of(network: UNet, image: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
    """Cross-entropy plus Dice, on soft labels; and the shares that the network found."""
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(torch.from_numpy(image)[None, None])
    logs, truth = logits[0].float().contiguous().log_softmax(0), torch.from_numpy(labels)
    entropy = -((1 - truth.sum(0)) * logs[0] + (truth * logs[1:]).sum(0)).mean()
    found, voxels = logs[1:].exp(), (1, 2, 3)
    dice = ((found - truth) ** 2).sum(voxels) / (found**2 + truth**2).sum(voxels)
    return 10 * entropy + dice @ torch.tensor([1, 0.5]), found


@torch.no_grad()
def validate(network: UNet, patches: list[tuple[np.ndarray, np.ndarray]]) -> str:
    """The loss, and how the volumes of both structures follow the true ones, in logarithms."""
    losses, found = zip(*(loss_of(network, *patch) for patch in patches), strict=True)
    own = np.log([shares.sum((1, 2, 3)).numpy() for shares in found]).T
    true = np.log([labels.sum((1, 2, 3)) for _, labels in patches]).T
    slopes = [np.polyfit(*pair, 1)[0] for pair in zip(true, own, strict=True)]
    errors = (own - true).std(axis=1)
    return f"loss {np.mean(losses):.4f}, slopes {np.round(slopes, 2)}, errors {errors.round(3)}"


def train(data: Path, steps: int, seed: int) -> UNet:
    torch.manual_seed(seed)
    rng, other = np.random.default_rng(seed), np.random.default_rng(1000)
    network, lobes = UNet(), list(labelled_lobes(data))
    validation = [scan_patch(vary_anatomy(lobes, other), other) for _ in range(60)]
    anatomies = deque((vary_anatomy(lobes, rng) for _ in range(30)), ANATOMIES_KEPT)
    matrices = [weights for weights in network.parameters() if weights.ndim == 2]
    rest = [weights for weights in network.parameters() if weights.ndim != 2]
    optimisers = (
        torch.optim.Muon(matrices, 1e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 1e-3, fused=True),
    )
    for step in range(1, steps + 1):
        if step == int(SELF_LABELLING * steps):
            lobes += model_labelled_lobes(data, network)
        if step % STEPS_PER_ANATOMY == 0:
            anatomies.append(vary_anatomy(lobes, rng))
        loss, _ = loss_of(network, *scan_patch(anatomies[rng.integers(len(anatomies))], rng))
        loss.backward()
        if step % PATCHES_PER_UPDATE == 0:
            nn.utils.clip_grad_norm_(network.parameters(), 2)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = 1.5e-3 * min(step / 200, 1 - step / steps)
                optimiser.step()
                optimiser.zero_grad()
        if step % 2500 == 0:
            print(f"Step {step}: {validate(network, validation)}", flush=True)
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cerebra/, aomic_t1/ and dicom_t1/")
    parser.add_argument("out", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=17_500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(train(args.data, args.steps, args.seed), nn.Softmax(1)).eval()
    example = (torch.zeros(1, 1, *PATCH_SHAPE),)
    torch.onnx.export(
        model, example, args.out, input_names=["patch"], opset_version=17, dynamo=False
    )
