"""Makes customers.csv, starts two APIs on loopback, and runs flow.yaml. Other arguments go to `fanfold run`."""

import argparse
import asyncio
import csv
import signal
import sys
import tempfile
from pathlib import Path

from apis import Api, find_company, find_postcode

BUSINESSES = 2000


def write_customers(path, rows):
    business_every = max(2, rows // BUSINESSES)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "postcode", "vat_number"])
        for number in range(1, rows + 1):
            postcode = 0 if number % 211 == 0 else number % 9000 + 1
            vat_number = f"VN{number // business_every:07}" if number % business_every == 0 else ""
            writer.writerow([f"{number:06}", f"{postcode:05}", vat_number])


async def enrich(folder, arguments):
    flow = Path(__file__).resolve().with_name("flow.yaml")
    async with Api(find_postcode, 3000) as postcodes, Api(find_company, 110) as companies:
        apis = {"postcodes": postcodes, "companies": companies}
        settings = [f"--set={name}={api.url}" for name, api in apis.items()]
        command = [sys.executable, "-m", "fanfold", "run", flow, *settings, *arguments]
        process = await asyncio.create_subprocess_exec(*command, cwd=folder)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the run too, and this waits for it to stop.
        status = await process.wait()
    for name, api in apis.items():
        answers = dict(sorted(api.statuses.items()))
        print(f"{name}: {api.busiest_second} requests in the busiest second; answers: {answers}", file=sys.stderr)
    print(f"the files are in {folder}", file=sys.stderr)
    return status


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rows", type=int, default=50_000, help="how many customers to make up")
    parser.add_argument("--folder", type=Path, help="where the files go; by default, a new temporary folder")
    options, arguments = parser.parse_known_args()
    folder = options.folder or Path(tempfile.mkdtemp(prefix="enrich-csv-"))
    folder.mkdir(parents=True, exist_ok=True)
    write_customers(folder / "customers.csv", options.rows)
    return asyncio.run(enrich(folder, arguments))


if __name__ == "__main__":
    sys.exit(main())
