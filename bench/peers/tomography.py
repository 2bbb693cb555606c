"""Projection and FBP of one slice by ASTRA or scikit-image. Both take a stack slice by slice."""
import astra
import numpy as np
import skimage
from astra_scan import Scan
from exchange import answer, load, median_seconds, save, task
from skimage.transform import iradon, radon

size, views, bins = task["size"], task["views"], task["bins"]
image, sinogram = load("image", size, size), load("sinogram", views, bins)

if task["peer"] == "ASTRA":
    version = astra.__version__
    scans = [Scan(size, views, bins, kind=kind) for kind in ["linear", "line"]]
    ways = [(lambda s=s: s.project(image), lambda s=s: s.fbp(sinogram)) for s in scans]
else:
    version = skimage.__version__
    # Its angles run the other way, and start a quarter turn off.
    angles = -90 - np.arange(views) * 180 / views
    ways = [
        (
            lambda: radon(image, angles, circle=False, preserve_range=True).T,
            lambda: iradon(sinogram.T, angles, size, circle=False),
        )
    ]

seconds = {}
for step, name in enumerate(["projection", "FBP"]):
    seconds[name] = min(median_seconds(lambda: save(name, way[step]()), 0) for way in reversed(ways))
answer(version=version, **seconds)
