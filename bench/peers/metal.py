"""The steps of guided, from DICOM to DICOM, with ASTRA, PyTorch at its best setting, SciPy and pydicom."""
import time

import numpy as np
import pydicom
import torch
from astra_scan import Scan
from exchange import answer, folder, load, save, task
from pydicom_series import hounsfield, read_series, write_slice
from scipy import ndimage
from torch_networks import Networks

RATIO_OFFSET_MM = 25
networks = Networks({name: load(name, *shape) for name, shape in task["weights"].items()}, torch.channels_last)
scan = Scan(512, 720, 1009, 0.72)


def run(network, *images):
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        return network(torch.tensor(np.float32([images])))[0].numpy().reshape(images[0].shape)


def find(hu):
    odds = run(networks.finder, hu)

    def bright_parts(threshold):
        parts, _ = ndimage.label(odds > threshold)
        return np.isin(parts, parts[(hu >= 2500) & (parts > 0)])

    implant = bright_parts(0)
    return implant, ndimage.binary_dilation(implant, np.ones((3, 3))) | bright_parts(-2)


def bridging(rays, trace, expected=0):
    norm = np.maximum(0, expected) + np.full_like(rays, RATIO_OFFSET_MM)
    ratios, bins = (rays + RATIO_OFFSET_MM) / norm, np.arange(rays.shape[1])
    lines = np.array([np.interp(bins, bins[~gap], ratio[~gap]) for ratio, gap in zip(ratios, trace)])
    return (lines - ratios) * norm


def hardening(change, trace, *sinograms):
    g, p, t = [np.maximum(0, rays[trace]) / rays[trace].max() for rays in sinograms]
    terms = np.stack([g**0, g**0.5, g, g**2, g**3, g**4, t * g**0.5, t * g, t * g**2, p, p**2, p**3, g * p], 1)
    fitted, every = np.zeros_like(change), len(g) // 4000 + 1
    fitted[trace] = terms @ np.linalg.lstsq(terms[::every], change[trace][::every], 1e-4)[0]
    return fitted


def with_texture(original, corrected, bloom):
    kept, removed = [x - ndimage.gaussian_filter(x, 1) for x in (corrected, (original - corrected) * ~bloom)]
    shared, own = [(kept * x).reshape(64, 8, 64, 8).sum((1, 3)) for x in (removed, kept)]
    gains = ndimage.gaussian_filter(np.clip(shared / (own + 1), 0, 0.15), 0.7)
    return corrected + np.kron(gains, np.ones((8, 8))) * kept


def guided(hu, spacing):
    implant, bloom = find(hu)
    image = hu * ~bloom

    def reproject(values):
        return spacing * scan.project(1 + values / 1000)

    def changed_by(change):
        return image + 1000 * scan.fbp(ndimage.convolve1d(change, [-0.15, 1.3, -0.15])) / spacing

    trace, rays = scan.project(bloom) > 0, reproject(image)
    li = changed_by(bridging(rays, trace))
    smooth = ndimage.gaussian_filter(li * ~bloom, 1 / spacing)
    nmar = changed_by(bridging(rays, trace, reproject(np.select([smooth < -500, smooth > 350], [-1000, smooth]))))
    estimate = run(networks.guided, nmar, hu, li, nmar, bloom)
    tissue, glare = reproject(estimate), scan.project(bloom * np.maximum(0, hu - estimate))
    change = bridging(rays, trace, tissue)
    fitted = hardening(change, trace, glare, scan.project(implant), tissue)
    corrected = run(networks.guided, estimate, hu, changed_by(fitted), changed_by(change), bloom)
    return np.where(implant, hu, with_texture(hu, corrected, bloom))


start, series = time.perf_counter(), pydicom.uid.generate_uid()
for i, image in enumerate(read_series(task["input"])):
    hu = hounsfield(image)
    if hu.max() >= 2976:
        hu = guided(hu, float(image.PixelSpacing[0]))
        save("theirs", hu)
    write_slice(image, hu, series, f"{folder}/{task['rank']}-{i}.dcm")
answer(seconds=time.perf_counter() - start)
