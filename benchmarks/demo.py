"""In headless Chromium: a slider's update against the first restore, and a report of 2,000 photos.

Exits with 1 if an update costs over 70% of the first restore, or the report takes over 2 s.
"""

import argparse
import os
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from codeformer_evidential import Restorer, Settings
from codeformer_evidential.batch import read_manifest, restore_folder
from codeformer_evidential.batch.report import write_report
from codeformer_evidential.core.files import shipped
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings
from codeformer_evidential.media import read_picture
from codeformer_evidential.restore.caching import OpenPhoto

ROUNDS, MOST_OF_FIRST, MOST_SECONDS = 5, 0.7, 2.0
PORTRAIT, PRINT = shipped("examples") / "grace-hopper.jpg", shipped("examples") / "worn-print.jpg"

_AFTER = "[...document.querySelectorAll('#comparison img')].at(-1)"
_LOADED = f"old => {{ const it = {_AFTER}; return it?.naturalWidth && it.complete && it.src !== old; }}"

Costs = dict[str, list[tuple[float, float]]]
"""By step: the visitor's wait and the server's CPU time, in seconds."""


def group_photo() -> Image.Image:
    """Four faces on 3 megapixels."""
    photo, tile = Image.new("RGB", (2000, 1500), "grey"), Image.open(PORTRAIT)
    for place in range(4):
        photo.paste(tile, (120 + 480 * place, 500))
    return photo


@contextmanager
def until_new_picture(page: Page, costs: list[tuple[float, float]]) -> Iterator[None]:
    old = page.evaluate(f"{_AFTER}?.src")
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    page.wait_for_function(_LOADED, arg=old, polling=10)
    costs.append((time.perf_counter() - wall, time.process_time() - cpu))


def slider_costs(browser: Browser, address: str, photo: Image.Image, folder: Path) -> Costs:
    costs: Costs = defaultdict(list)
    with browser.new_page(viewport={"width": 1360, "height": 1000}) as page:
        page.goto(address)
        for turn in range(ROUNDS + 1):
            # A photo that the server has not seen.
            photo.rotate(turn / 2).save(path := folder / f"{turn}.jpg", quality=92)
            upload = page.locator("#photo input[type=file]")
            upload.wait_for(state="attached")
            with until_new_picture(page, costs["first restore"]):
                upload.set_input_files(path)
            for name in "Fidelity", "Strength":
                with until_new_picture(page, costs[name]):
                    page.get_by_label(f"range slider for {name}").fill(f"0.{9 - turn}")
            page.evaluate("desk.change({ photo: null })")
            page.locator("#message .welcome").wait_for()
    # The first round warms the server and the page, which would flatter the updates.
    return {name: rounds[1:] for name, rounds in costs.items()}


def repair_costs(restorer: Restorer) -> dict[str, float]:
    """CPU seconds of each change to an open, worn print."""
    photo, costs = OpenPhoto(restorer.pipeline, read_picture(PRINT)), {}
    stroke = np.zeros(photo.picture.pixels.shape[:2], bool)
    stroke[5:10, 5:60] = True
    settings = restorer.resolve(Settings(repair="all"))
    changes: dict[str, dict[str, Any]] = {
        "first restore": {},
        "Strength slider": {"strength": 0.9},
        "a brush stroke": {"scratch_mask": stroke},
        "grain switched off": {"repair": "fading,scratches"},
        "and on again": {"repair": "all"},
    }
    restorer.restore(PORTRAIT, settings)
    for name, change in changes.items():
        start = time.process_time()
        photo.restore(settings := replace(settings, **change))
        costs[name] = time.process_time() - start
    return costs


def long_report(restorer: Restorer, folder: Path, count: int) -> str:
    """One real result, repeated with previews of its own and varied risks."""
    restore_folder(restorer, PORTRAIT, folder)
    [real], records = read_manifest(folder), []

    def copy(file: str, number: int) -> str:
        os.link(folder / file, folder / (name := f"{file}.{number}.jpg"))
        return name

    for number, risk in enumerate(np.random.default_rng(0).uniform(2, 20, count)):
        previews = {
            "photo": {view: copy(file, number) for view, file in real["previews"]["photo"].items()},
            "faces": [copy(file, number) for file in real["previews"]["faces"]],
        }
        faces = [face | {"risk": risk} for face in real["faces"]]
        records.append(real | {"input": f"album/{number}.jpg", "faces": faces, "previews": previews})
    write_report(folder, records)
    return (folder / "report.html").as_uri()


def seconds_to_use(browser: Browser, address: str) -> float:
    """Open it, see the first photo's pictures, change the order, and see the new first photo's."""
    seen = "[...document.querySelectorAll('article:first-child img')].filter(i => i.naturalWidth).length >= 3"
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(address)
        page.wait_for_function(seen)
        page.get_by_label("Order").select_option("safest")
        page.wait_for_function(seen)
        return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="bundled")
    weights = parser.parse_args().weights
    restorer, met = Restorer(weights), True
    print(f"{restorer.description}; medians of {ROUNDS}")
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser, folder = playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(scratch)
        with serving({weights: restorer}, DemoSettings()) as address:
            for title, photo in ("1 face, 0.1 MP", Image.open(PORTRAIT)), ("4 faces, 3 MP", group_photo()):
                costs = slider_costs(browser, address, photo, folder)
                wait, cpu = first = np.median(costs.pop("first restore"), axis=0)
                print(f"{title}: first restore {wait:.2f} s, server CPU {cpu:.2f} s")
                for name, rounds in costs.items():
                    wait, cpu = np.median(rounds, axis=0) / first
                    print(f"  {name} slider: {wait:.0%} of the wait, {cpu:.0%} of the CPU")
                    met &= max(wait, cpu) <= MOST_OF_FIRST
        whole, *_ = (changes := repair_costs(restorer)).values()
        print("All repairs on, CPU:", ", ".join(f"{name} {x / whole:.0%}" for name, x in changes.items()))
        reports = [long_report(restorer, folder / str(count), count) for count in (20, 2000)]
        short, long = (median(seconds_to_use(browser, report) for _ in range(ROUNDS)) for report in reports)
    print(f"Report of 2,000 photos: usable in {long:.2f} s, {long / short:.1f} times one of 20")
    return 0 if met and long <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
