"""Makes a project from a labelled dataset, and hands it to askbox.

    python examples/start_project.py DATASET

Set LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY first.
"""

import os
import sys

from label_studio_sdk import LabelStudio

import askbox

CONFIG = """<View>
  <RectangleLabels name="label" toName="image"><Label value="circle"/></RectangleLabels>
  <Image name="image" value="$image"/>
</View>"""

client = LabelStudio(
    base_url=os.environ["LABEL_STUDIO_URL"], api_key=os.environ["LABEL_STUDIO_API_KEY"]
)
created = client.projects.create(title="From a dataset", label_config=CONFIG)
project = askbox.Project(client, created.id)

imported = project.import_dataset(sys.argv[1])  # adds the classes that CONFIG lacks
project.connect()
project.settings(profile="fast", budget_hours=4)
print(f"Project {project.id} has {imported.boxes} boxes, and is {project.status().stage}.")
