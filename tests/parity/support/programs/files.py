"""`-m programs.files PROGRAM [FLAG...]`: the data commands, with the flags that a release has."""

import sys
from pathlib import Path

import numpy as np
import probe
from PIL import Image

from programs import call

program, *has = sys.argv[1:]


def record_texts(line):
    call(f"{program} {line}")
    written = sorted(Path("out").iterdir())
    probe.record(line, [[path.name, path.read_text()] for path in written])
    for path in written:
        path.replace(path.name)


def record_images(flags):
    folder = Path("copies", str(len(flags)))
    call(f"{program} process-images --in-dir photos --out-dir {folder} {flags}")
    found = []
    for path in sorted(folder.rglob("*.*")):
        with Image.open(path) as image:
            pixels = np.asarray(image, dtype=float)
        # JPEG libraries round differently, so only the others are compared by value.
        values = None if path.suffix == ".jpg" else [pixels.mean(), pixels[0, 0].sum()]
        found.append([str(path.relative_to(folder)), pixels.shape, values])
    probe.record(f"process-images {flags}", found)


Path("out").mkdir()
for root, count in (("first", 7), ("second", 2)):
    for tag in ("cat", "Dog", "10", "2", "cat-2"):
        for name in [*(f"{index}.jpg" for index in range(count)), "more/deep.jpg", ".hidden"]:
            Path(root, tag, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, tag, name).touch()
Path("numbers.csv").write_text("name,kind\n" + "".join(f"n{i},{i % 3 * 6}\n" for i in range(17)))

OUT = "--out-dataset out/set.csv --out-labeling out/tags.json"
record_texts(f"tag2label --in-csv numbers.csv --tag-column kind {OUT}")
record_texts(f"tag2label --in-dir first,second/ --tag-delim - {OUT}")
if "--recursive" in has:
    record_texts(f"tag2label --in-dir first --recursive {OUT}")
record_texts(f"tag2label --in-dir ./first {OUT}")
record_texts("split-dataframe --in-csv numbers.csv --out-csv out/a -t 0,1,3")
record_texts("split-dataframe --in-csv numbers.csv --out-csv out/b -t 1 -n 3 --class-column kind")
record_texts(
    "split-dataframe --in-csv set.csv --out-csv out/c.csv --tag2class tags.json --tag-column tag "
    "--class-column class --train-folds 0,1 --valid-folds 2 --infer-folds 3 --seed 7"
)

Path("photos/inner").mkdir(parents=True)
noise = np.random.RandomState(0).randint(0, 256, (25, 40, 4), dtype=np.uint8)
sideways = Image.Exif()
sideways[0x0112] = 6
Image.fromarray(noise[..., :3]).save("photos/turned.jpg", exif=sideways)
Image.fromarray(noise[..., :3]).save("photos/inner/colour.png")
Image.fromarray(noise[..., 0]).save("photos/grey.png")
Image.fromarray(noise).save("photos/alpha.png")
Path("photos/broken.png").write_text("no image")
record_images("--max-size 20")
record_images("--max-size 50 --no-clear-exif -j 2")
record_images("--extension png --max-size 12" if "--extension" in has else "--grayscale")
