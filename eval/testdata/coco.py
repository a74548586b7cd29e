"""Records what pycocotools makes of seeded detections: with crowds, empty images, equal scores, and over 100 boxes of a class.

Run it from this folder: python coco.py
"""

import json
import random
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

IMAGES, CLASSES = 40, 5
Rows = list[list[int]]


def box(most: int) -> list[int]:
    return [random.randrange(60), random.randrange(60), random.randrange(8, most), random.randrange(8, most)]


def scene(image: int) -> dict[str, Rows]:
    """Rows are x, y, width, height, class, and then whether it is a crowd or the score in hundredths. The last class has no object."""
    objects = [[*box(40), random.randrange(CLASSES - 1), 0] for _ in range(random.randrange(8) * (image % 5 > 0))]
    objects += [[o[0] + 2, *o[1:]] for o in objects[:1]]
    objects += [[*box(90), random.randrange(2), 1] for _ in range(image % 3)]
    found = [[*(v + random.randint(-2, 2) for v in o[:4]), o[4], random.randrange(20, 100)]
             for o in objects for _ in range(random.randrange(3))]
    found += [[*box(30), random.randrange(CLASSES), random.randrange(1, 70)] for _ in range(random.randrange(6))]
    if image == 1:
        objects += [[200 + 20 * i, 0, 10, 10, 3, 0] for i in range(3)]
        found += [[*box(30), 3, 2] for _ in range(100)] + [[*o[:5], 1] for o in objects[-3:]]
    return {"objects": objects, "found": sorted(found, key=lambda row: -row[5]) * (image % 7 > 0)}


def main() -> None:
    random.seed(1)
    scenes = [scene(i) for i in range(IMAGES)]
    objects = [(i, o) for i, s in enumerate(scenes) for o in s["objects"]]
    truth = COCO()
    truth.dataset = {
        "info": {}, "images": [{"id": i} for i in range(IMAGES)], "categories": [{"id": c} for c in range(CLASSES)],
        "annotations": [{"id": n + 1, "image_id": i, "bbox": o[:4], "area": o[2] * o[3], "category_id": o[4], "iscrowd": o[5]}
                        for n, (i, o) in enumerate(objects)],
    }
    truth.createIndex()
    found = [{"image_id": i, "bbox": f[:4], "category_id": f[4], "score": f[5] / 100} for i, s in enumerate(scenes) for f in s["found"]]
    e = COCOeval(truth, truth.loadRes(found), "bbox")
    e.evaluate()
    e.accumulate()
    e.summarize()
    classes = e.eval["precision"][:, :, :, 0, -1].mean((0, 1)).tolist()
    record = {"map": e.stats[0], "map50": e.stats[1], "classes": classes, "scenes": scenes}
    Path("coco.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
