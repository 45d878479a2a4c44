"""Finding the image, the box tool and the classes in a project's labeling config."""

from lxml import etree

from askbox.core.errors import AskboxError
from askbox.questions.interface import Interface

Element = etree._Element

MAX_CONFIG_BYTES = 1_000_000


def parse(config: str) -> Element:
    content = config.strip().encode()
    if len(content) > MAX_CONFIG_BYTES:
        raise AskboxError(f"The labeling config is larger than {MAX_CONFIG_BYTES:,} bytes.")
    # The config is text already, whatever encoding its XML declaration names.
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise AskboxError(f"The labeling config is not valid XML: {error.msg}.") from error
    if root.getroottree().docinfo.internalDTD is not None:
        raise AskboxError("The labeling config has a DOCTYPE. Remove it, and its entities.")
    return root


def find(root: Element, *tags: str) -> list[Element]:
    return [
        each for each in root.iter(etree.Element) if str(each.tag).lower() in map(str.lower, tags)
    ]


def stored_name(tag: Element) -> str:
    """How results spell a Label or a Choice."""
    return tag.get("alias") or tag.get("value", "")


def data_keys(root: Element) -> set[str]:
    """The keys that Label Studio demands in every task's data."""
    values = (tag.get("value", "") for tag in root.iter(etree.Element) if tag.get("name"))
    return {value[1:] for value in values if value.startswith("$")}


def read_interface(root: Element) -> Interface:
    images = {image.get("name", ""): image for image in find(root, "Image")}
    if not images:
        raise AskboxError("The labeling config has no <Image> tag.")
    boxes = [
        tag for tag in find(root, "RectangleLabels", "Rectangle") if tag.get("toName") in images
    ]
    if not boxes:
        raise AskboxError("The labeling config has no <RectangleLabels> tag for its image.")
    box = next((tag for tag in boxes if find(tag, "Label")), boxes[0])
    image = images[box.get("toName", "")]
    if not image.get("value", "").startswith("$"):
        raise AskboxError('The <Image> tag needs one image from the task, as in value="$image".')

    separate = [tag for tag in find(root, "Labels") if tag.get("toName") == image.get("name")]
    holder = separate[0] if separate and str(box.tag).lower() == "rectangle" else box
    labels: dict[str, dict[str, str]] = {}  # labels that results spell alike are one class
    for tag in find(holder, "Label"):
        if tag.get("value"):
            labels.setdefault(stored_name(tag), dict(tag.items()))
    if not labels:
        raise AskboxError("The labeling config lists no <Label> for its rectangles.")
    return Interface(
        image.get("name", ""),
        image.get("value", "")[1:],
        box.get("name", ""),
        holder.get("name", ""),
        tuple(labels.values()),
    )


def as_text(root: Element) -> str:
    etree.indent(root)
    return etree.tostring(root, encoding="unicode")


def control_names(root: Element) -> set[str]:
    return {tag.get("name", "") for tag in root.iter(etree.Element) if tag.get("toName")}
