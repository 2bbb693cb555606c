"""Half a turn of parallel views in ASTRA, laid out as destreak's geometry has them. Lengths are in pixels."""
import astra
import numpy as np


class Scan:
    def __init__(self, size, views, bins, bin_pixels=1, kind="linear"):
        self.volume = astra.create_vol_geom(size, size)
        # ASTRA's angle is that of the detector, and its y runs up the image.
        self.views = astra.create_proj_geom("parallel", bin_pixels, bins, -np.pi / 2 - np.arange(views) * np.pi / views)
        self.projector = astra.create_projector(kind, self.views, self.volume)

    def project(self, image):
        handle, sinogram = astra.create_sino(np.float32(image), self.projector)
        astra.data2d.delete(handle)
        return sinogram

    def fbp(self, sinogram):
        handles = [astra.data2d.create("-sino", self.views, np.float32(sinogram)), astra.data2d.create("-vol", self.volume)]
        config = astra.astra_dict("FBP")
        config.update(ProjectorId=self.projector, ProjectionDataId=handles[0], ReconstructionDataId=handles[1])
        astra.algorithm.run(astra.algorithm.create(config))
        image = astra.data2d.get(handles[1])
        astra.data2d.delete(handles)
        return image
