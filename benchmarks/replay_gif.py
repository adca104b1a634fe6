"""Makes the README's animation by stepping through a run's own replay.

raycmax run race --repetitions 3 --out runs/race
python benchmarks/replay_gif.py runs/race docs/images/replay.gif
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

from browser import blank_page, open_replay
from PIL import Image
from playwright.sync_api import Page

import raycmax

WIDTH, COLOURS = 700, 64
STEPS_A_FRAME, FRAME_MS, REST_MS = 4, 60, 800
HIDDEN_LAYERS = ("wrong", "residual", "predicted", "arrival", "robot", "start")
PICTURE_ALONE = """
    main { padding: 0 }
    main > :not(#replay), #replay h2, #replay p, #replay-facts, #replay-timeline, #replay-timeline + .bar,
    #replay #replay-trips button, #replay-layers b { display: none }
    #replay #replay-layers [aria-pressed=false] { display: none }
    #replay { margin: 0; padding: 6px 14px 0 8px; border: 0; border-radius: 0 }
    #replay .bar { padding-left: 36px }
    #replay label, #replay select, #replay-count { color: inherit; font-size: 17px; font-weight: 600 }
    #replay select { height: 28px; padding: 0; border: 0; appearance: none }
    #replay-stages { margin-top: 0; outline: none !important }
    #replay-layers { justify-content: center; gap: 0; margin: 0; padding-bottom: 4px }
    #replay #replay-layers button { gap: 2px; padding: 0 4px; background: none; border: 0 }
"""


def frames_of(page: Page) -> Iterator[tuple[Image.Image, int]]:
    """Each frame's picture, and for how many milliseconds it stands."""
    for layer in HIDDEN_LAYERS:
        page.dispatch_event(f"[data-layer={layer}]", "click")
    page.add_style_tag(content=PICTURE_ALONE)
    page.evaluate("player.draw()")  # at its new width
    area = page.locator("#replay").bounding_box()
    for trip in range(page.locator("#replay-trip option").count()):
        steps = int(page.get_attribute("#replay-step", "max"))
        for step in [*range(0, steps, STEPS_A_FRAME), steps]:
            page.evaluate("place => player.go(...place)", [trip, step])
            picture = Image.open(io.BytesIO(page.screenshot(clip=area))).convert("RGB")
            yield picture, REST_MS if step == steps else FRAME_MS


def write_gif(path: Path, pictures: list[Image.Image], durations: list[int]) -> None:
    """With one palette, so that what stays the same is stored once."""
    samples, (width, height) = pictures[:: max(1, len(pictures) // 8)], pictures[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for row, picture in enumerate(samples):
        sheet.paste(picture, (0, row * height))
    palette = sheet.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("gif", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, blank_page(WIDTH, 700) as page:
        open_replay(page, raycmax.report(arguments.run, Path(folder) / "report.html"))
        pictures, durations = map(list, zip(*frames_of(page), strict=True))
    write_gif(arguments.gif, pictures, durations)
    print(f"{arguments.gif}: {sum(durations) / 1000:.1f} s, {arguments.gif.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
