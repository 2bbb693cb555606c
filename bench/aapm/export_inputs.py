"""Writes the challenge's uncorrected images as NN.raw, and prints each one's pixel size in mm as JSON.

Usage: export_inputs.py SCORING_DIRECTORY OUTPUT_DIRECTORY
"""
import json
import pickle
import sys
from pathlib import Path

CASE_COUNT = 29

scoring_directory, output_directory = map(Path, sys.argv[1:])
images, parameters = (
    pickle.loads((scoring_directory / "1_data_dicts" / name).read_bytes()) for name in ("wmetal.pkl", "parameters.pkl")
)
case_names = [f"{number:02}" for number in range(1, CASE_COUNT + 1)]
for name in case_names:
    images[name].astype("<f4").tofile(output_directory / f"{name}.raw")
print(json.dumps([[name, parameters[name]["voxelsize"][0]] for name in case_names]))
