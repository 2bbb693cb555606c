"""Reads a DICOM series into Hounsfield units, and also writes it again as a new series."""
import os

import numpy as np
import pydicom
import SimpleITK as sitk
from exchange import answer, folder, median_seconds, save, task
from pydicom_series import hounsfield, read_series, write_slice

source, target = task["input"], f"{folder}/written"
os.makedirs(target, exist_ok=True)


def pydicom_read():
    return [hounsfield(image) for image in read_series(source)]


def pydicom_copy():
    series = pydicom.uid.generate_uid()
    for i, image in enumerate(read_series(source)):
        write_slice(image, hounsfield(image), series, f"{target}/{i}.dcm")


def itk_reader():
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(source))
    return reader


def itk_read():
    return sitk.GetArrayFromImage(itk_reader().Execute())


def itk_copy():
    reader, writer = itk_reader(), sitk.ImageFileWriter()
    reader.MetaDataDictionaryArrayUpdateOn()
    writer.KeepOriginalImageUIDOn()
    volume = reader.Execute()
    for i in range(volume.GetDepth()):
        image = volume[:, :, i]
        for key in reader.GetMetaDataKeys(i):
            image.SetMetaData(key, reader.GetMetaData(i, key))
        writer.SetFileName(f"{target}/{i}.dcm")
        writer.Execute(image)


library, read, copy = (pydicom, pydicom_read, pydicom_copy) if task["peer"] == "pydicom" else (sitk, itk_read, itk_copy)
save("theirs", np.asarray(read()[0]))
answer(version=library.__version__, read=median_seconds(read, 0), copy=median_seconds(copy, 0))
