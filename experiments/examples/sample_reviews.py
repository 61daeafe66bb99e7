"""Writes made-up beer reviews with dates, shops and stars, to try `aspect-jax report`.

python experiments/examples/sample_reviews.py > beers.csv

Each joins sentences of the model-written corpus `sample`. Taste gets worse from September, and one shop's
beer looks worse.
"""

import csv
import datetime
import random
import statistics
import sys
from collections import defaultdict

from aspect_jax.data.corpus import load_splits

SHOPS = ("Harbor", "Old Town", "Station")


def main() -> None:
    sentences, rng = defaultdict(list), random.Random(0)
    for split in load_splits("sample"):
        for text, (label, *_), *_ in split:
            sentences[label.aspect, int(label.rating) <= 2].append((text, int(label.rating)))
    aspects = sorted({aspect for aspect, _ in sentences})
    writer = csv.writer(sys.stdout)
    writer.writerow(["date", "shop", "stars", "review"])
    for _ in range(1500):
        date, shop = datetime.date(2026, 1, 1) + datetime.timedelta(rng.randrange(365)), rng.choice(SHOPS)
        rates = {"taste": 0.7 if date.month >= 9 else 0.3, "appearance": 0.4 if shop == "Station" else 0.1}
        parts = [
            rng.choice(sentences[name, rng.random() < rates.get(name, 0.15)])
            for name in rng.sample(aspects, 2)
        ]
        texts, ratings = zip(*parts, strict=True)
        writer.writerow([date, shop, round(statistics.mean(ratings)), " ".join(texts)])


if __name__ == "__main__":
    main()
