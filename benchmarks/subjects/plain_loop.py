"""What rows.yaml does, as a script with no engine and no record."""

import csv

from benchmarks.subjects.steps import enrich

if __name__ == "__main__":
    with (
        open("orders.csv", newline="", encoding="utf-8") as source,
        open("enriched.csv", "w", newline="", encoding="utf-8") as target,
    ):
        writer = csv.DictWriter(target, ["id", "domain", "digest", "cents"])
        writer.writeheader()
        for row in csv.DictReader(source):
            writer.writerow(enrich(row))
