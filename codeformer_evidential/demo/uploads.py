"""Which uploads belong together, and the prints that a scan gives."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import PurePath

from ..batch.naming import folded
from ..batch.report.previews import jpeg, reduced
from ..batch.split import print_name
from ..core.console import Monitor
from ..media import PICTURE_SUFFIXES, encode_picture, read_picture
from ..prints.cutting import split_picture
from .scratch import file_name
from .state import Upload
from .workspace import Visit


def is_picture(name: str) -> bool:
    return PurePath(name).suffix.lower() in PICTURE_SUFFIXES and not name.startswith(".")


def arranged(uploads: Sequence[Upload]) -> tuple[dict[str, Upload], list[str]]:
    """The uploads by their paths in the folder, and remarks on those that are left out.

    What was added together stays together, in a subfolder `2`, `3`, ... if one of its names is taken.
    """
    groups, copies = defaultdict[tuple[str, int], list[Upload]](list), Counter[tuple[str, str]]()
    for upload in filter(lambda each: is_picture(each.name), uploads):
        copies[key := (upload.drop, folded(file_name(upload.name)))] += 1
        groups[upload.drop, copies[key]].append(upload)
    placed, remarks, others = dict[str, Upload](), list[str](), [u for u in uploads if not is_picture(u.name)]
    described = set(map(_stem, others))
    homes = defaultdict[str, dict[str, str]](dict)  # By name: the folders that hold it, each with its drop.
    for (drop, _), pictures in groups.items():
        names = [
            _stem(each) if _stem(each) in described else folded(file_name(each.name)) for each in pictures
        ]
        folders = chain([""], (f"{number}/" for number in count(2)))
        folder = next(free for free in folders if all(free not in homes[name] for name in names))
        for name, picture in zip(names, pictures, strict=True):
            placed[folder + file_name(picture.name)], homes[name][folder] = picture, drop
    for upload in others:
        own = [folder for folder, drop in homes[_stem(upload)].items() if upload.drop in ("", drop)]
        if not upload.name.lower().endswith((".xmp", ".json", ".yaml", ".yml")):
            remarks.append(f"{upload.name}: passed over, as it is not named as a picture.")
        elif len(own) == 1:
            placed[own[0] + file_name(upload.name)] = upload
        else:
            cause = "several photos have that name" if own else "no photo of that name came with it"
            remarks.append(f"{upload.name}: passed over, as {cause}. Add it together with its photo.")
    return placed, remarks


def split(visit: Visit, scan: Upload, beside: Sequence[Upload], monitor: Monitor) -> Iterator[Upload]:
    """The files that the command `split` writes, as uploads."""
    workspace, path = visit.workspace, visit.path(scan, beside)
    detector = workspace.restorers[workspace.first_weights].detector
    picture = read_picture(path, workspace.limits.max_megapixels)
    for number, each in enumerate(split_picture(picture, detector, monitor)):
        name, preview = print_name(path.name, number), b64encode(jpeg(reduced(each, 160))).decode()
        yield visit.add(name, encode_picture(each, name.rpartition(".")[2]), scan.entry, preview)


def _stem(upload: Upload) -> str:
    """What a photo shares with its sidecars. Google's export cuts long names, and moves a `(1)`."""
    return folded(file_name(upload.name)).partition(".")[0].partition("(")[0].removesuffix("-edited")[:40]
