"""XMP packets: parsed, merged and split. Properties are known by their namespace, whatever its prefix."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

Node = Any
"""An element or an attribute: XMP may write a value as either."""

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stRef": "http://ns.adobe.com/xap/1.0/sType/ResourceRef#",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "cc": "http://creativecommons.org/ns#",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "codeformer": "urn:codeformer-evidential:provenance:1#",
}
_RDF = NAMESPACES["rdf"]
_PACKET = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
    f'<rdf:RDF xmlns:rdf="{_RDF}">{{}}</rdf:RDF></x:xmpmeta><?xpacket end="r"?>'
)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DEEPEST = 64
_ARRAYS = {
    **dict.fromkeys(("dc:title", "dc:description", "dc:rights", "exif:UserComment"), "Alt"),
    **dict.fromkeys(("dc:subject", "photoshop:SupplementalCategories", "Iptc4xmpExt:PersonInImage"), "Bag"),
    "dc:creator": "Seq",
}


def as_text(data: bytes) -> str:
    """These fields are meant to be Latin-1. Windows wrote its superset, and most programs now write UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def parse(xmp: bytes) -> list[Node]:
    """The packet's descriptions, each with the namespaces that it needs. A damaged packet has none."""
    wide = xmp.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = _NOT_IN_XML.sub("", xmp.decode("utf-16", "replace") if wide else as_text(xmp))
    # From the root element to its end: padding and stray bytes stay out, and so do declared entities.
    root = re.search(r"<([\w-]+:(?:x[am]pmeta|RDF))\b", text)
    if not root:
        return []
    try:
        document = minidom.parseString(text[root.start() : text.rfind(f"</{root[1]}")] + f"</{root[1]}>")
        elements = list(descendants(document))
    except (ExpatError, RecursionError):
        return []
    found = [one for one in elements if name_of(one.parentNode) == full_name("rdf:RDF")]
    for description in found:
        outer = description
        while (outer := outer.parentNode).attributes:
            for declared in outer.attributes.values():
                if declared.prefix == "xmlns" and not description.hasAttribute(declared.name):
                    description.setAttributeNS(XMLNS_NAMESPACE, declared.name, declared.value)
    return found


def serialise(descriptions: Iterable[Node]) -> bytes:
    body = "".join(_serialised(one) for one in descriptions if fields(one))
    return _PACKET.format(body).encode() if body else b""


def _serialised(description: Node) -> str:
    elements = [description, *descendants(description)]
    nodes = [*elements, *(attribute for one in elements for attribute in one.attributes.values())]
    used = {node.prefix for node in nodes if node.namespaceURI != _RDF or node.prefix != "rdf"}
    for node in nodes:
        # Readers reject descriptions that are about different things.
        if node.localName == "about" and node.nodeType == node.ATTRIBUTE_NODE:
            node.value = ""
        elif node.prefix == "xmlns" and node.localName not in used:
            remove(node)
        elif node.nodeType == node.ATTRIBUTE_NODE:
            # Before Python 3.13, a line break in an attribute would be written as it is, and read as a space.
            node.value = node.value.replace("\n", "\uffff")
    return description.toxml().replace("\uffff", "&#xA;")


def packet(**properties: str) -> bytes:
    """From the XML content of each property. `dc_title` stands for `dc:title`."""
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    body = "".join("<{0}>{1}</{0}>".format(name.replace("_", ":"), xml) for name, xml in properties.items())
    description = f'<rdf:Description rdf:about="" {declared}>{body}</rdf:Description>'
    return serialise(parse(_PACKET.format(description).encode()))


def listing(texts: Mapping[str, Sequence[str]]) -> bytes:
    """From the texts of each property. Blank ones are left out."""
    contents = {}
    for name, given in texts.items():
        items, array = [as_xml(text.strip()) for text in given if text.strip()], _ARRAYS.get(name)
        content = "".join(f"<rdf:li>{item}</rdf:li>" for item in items) if is_list(name) else "\n".join(items)
        content = f'<rdf:li xml:lang="x-default">{content}</rdf:li>' if array == "Alt" else content
        if items:
            contents[name] = f"<rdf:{array}>{content}</rdf:{array}>" if array else content
    return packet(**contents) if contents else b""


def is_list(name: str) -> bool:
    return _ARRAYS.get(name) in ("Bag", "Seq")


def as_xml(text: object) -> str:
    return html.escape(_NOT_IN_XML.sub("", str(text)), quote=False)


def merged(xmp: bytes, under: bytes) -> bytes:
    """The properties of `under` that `xmp` lacks, and then `xmp`: a simple reader takes the first region."""
    if not (xmp and under):
        return xmp or under
    upper, lower = parse(xmp), parse(under)
    taken = {name_of(node) for node in properties(upper)}
    remove_where(lower, lambda node: name_of(node) in taken)
    return serialise(lower + upper)


def split(xmp: bytes, room: int) -> tuple[bytes, bytes]:
    """A packet of the smallest properties, at most `room` bytes long, and one of the others."""
    small, large, moved = parse(xmp), parse(xmp), set[str]()
    waiting = sorted(properties(small), key=lambda node: len(text_of(node)) + len(_markup(node)))
    while len(serialise(small)) > room:
        moved.update(name_of(node) for node in waiting[-1 - len(waiting) // 50 :])
        waiting = [node for node in waiting if name_of(node) not in moved]
        remove_where(small, lambda node: name_of(node) in moved)
    remove_where(large, lambda node: name_of(node) not in moved)
    return serialise(small), serialise(large)


def _markup(node: Node) -> str:
    return node.toxml() if node.nodeType == node.ELEMENT_NODE else ""


def value(xmp: bytes, name: str) -> str:
    """Of a simple property such as `tiff:Orientation`. Empty if it is absent."""
    return "; ".join(values(parse(xmp), name))


def values(descriptions: list[Node], name: str) -> list[str]:
    """A list's items, or the one text of any other property: of several languages, the default."""
    if (node := find(descriptions, name)) is None:
        return []
    items = [one for one in descendants(node) if one.localName == "li"] if _markup(node) else []
    if items and items[0].parentNode.localName == "Alt":
        items = [min(items, key=lambda item: item.getAttribute("xml:lang") != "x-default")]
    return list(filter(None, map(text_of, items or [node])))


def is_blank(node: Node) -> bool:
    inner = [node, *descendants(node)] if _markup(node) else []
    return not (text_of(node) or any(text_of(one) or fields(one) for one in inner))


def full_name(name: str) -> str:
    prefix, _, local = name.partition(":")
    return NAMESPACES[prefix] + local


def name_of(node: Node) -> str:
    return f"{node.namespaceURI}{node.localName}"


def properties(descriptions: list[Node]) -> list[Node]:
    return [node for description in descriptions for node in fields(description)]


def find(descriptions: list[Node], name: str) -> Node | None:
    return next((node for node in properties(descriptions) if name_of(node) == full_name(name)), None)


def fields(structure: Node) -> list[Node]:
    """Written as attributes, as children, or as either of those in a description of their own."""
    found = []
    for node in (*structure.attributes.values(), *children(structure)):
        if name_of(node) == full_name("rdf:Description"):
            found += fields(node)
        elif node.namespaceURI not in (None, _RDF, XMLNS_NAMESPACE) and node.prefix != "xml":
            found.append(node)
    return found


def children(element: Node) -> list[Node]:
    return [child for child in element.childNodes if child.nodeType == child.ELEMENT_NODE]


def descendants(element: Node, depth: int = 0) -> Iterator[Node]:
    if depth > _DEEPEST:
        raise RecursionError
    for child in children(element):
        yield child
        yield from descendants(child, depth + 1)


def text_of(node: Node) -> str:
    if node.nodeType == node.ATTRIBUTE_NODE:
        return node.value.strip()
    text = "".join(child.data for child in node.childNodes if isinstance(child, minidom.Text))
    return text.strip() or node.getAttributeNS(_RDF, "resource")


def set_text(node: Node, text: str) -> None:
    if node.nodeType == node.ATTRIBUTE_NODE:
        node.value = text
    else:
        node.childNodes[:] = [node.ownerDocument.createTextNode(text)]


def remove(node: Node) -> None:
    if node.nodeType == node.ATTRIBUTE_NODE:
        node.ownerElement.removeAttributeNode(node)
    else:
        node.parentNode.removeChild(node)


def remove_where(descriptions: list[Node], unwanted: Callable[[Node], object]) -> None:
    for node in filter(unwanted, properties(descriptions)):
        remove(node)
