"""The project fields and the link that make a label stream follow askbox's order."""

import base64
import gzip
import json

from askbox.questions.results import Json

PROJECT_FIELDS: Json = {
    "sampling": "Uncertainty sampling",  # the lowest prediction score first
    "show_overlap_first": True,  # see LOCKING_FLAG
    "show_collab_predictions": True,  # a prediction picks its task's template
    "show_instruction": False,  # or they open on every visit; their button stays
}

# Label Studio samples tasks, and keeps two people off the same one, only in a browser that last
# pressed Label All Tasks. With this feature flag on, it does so however the stream was opened.
LOCKING_FLAG = "fflag_fix_back_lsdv_4523_show_overlap_first_order_27022023_short"


def stream_path(project: int) -> str:
    """The address of the label stream, relative to Label Studio's.

    Where Label Studio does not sample, it follows the open tab. So the address carries a tab of
    its own, which is sorted by score and which no saved tab's filters or sorting can change.
    """
    tab = json.dumps({"title": "askbox", "ordering": ["tasks:predictions_score"]})
    key = base64.urlsafe_b64encode(gzip.compress(tab.encode(), mtime=0)).decode().rstrip("=")
    return f"projects/{project}/data?tab={key}&labeling=1"
