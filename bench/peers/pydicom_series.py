"""A CT series through pydicom."""
import glob

import numpy as np
import pydicom


def read_series(folder):
    images = [pydicom.dcmread(path) for path in glob.glob(f"{folder}/*")]
    return sorted(images, key=lambda image: image.ImagePositionPatient[2])


def hounsfield(image):
    return image.pixel_array * np.float32(image.RescaleSlope) + np.float32(image.RescaleIntercept)


def write_slice(image, hu, series, path):
    stored = np.rint((hu - np.float32(image.RescaleIntercept)) / np.float32(image.RescaleSlope))
    image.PixelData = stored.astype(image.pixel_array.dtype).tobytes()
    image.SeriesInstanceUID = series
    image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = pydicom.uid.generate_uid()
    image.save_as(path)
