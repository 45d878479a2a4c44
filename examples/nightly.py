"""Retrains, brings a YOLO dataset up to date, and tries the new model on an image.

    python examples/nightly.py PROJECT FOLDER IMAGE

Set LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY first.
"""

import os
import sys

from label_studio_sdk import LabelStudio

import askbox

number, folder, image = sys.argv[1:]
client = LabelStudio(
    base_url=os.environ["LABEL_STUDIO_URL"], api_key=os.environ["LABEL_STUDIO_API_KEY"]
)
project = askbox.Project(client, int(number))

detector = askbox.Detector.load(project.train())
synced = project.sync(folder, "yolo")
print(f"{synced.images} images; {synced.written} files written.")
for found in detector.detect(image):
    print(f"{found.label} {found.score:.2f} at {[round(value) for value in found.xyxy]}")
