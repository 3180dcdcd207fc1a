"""Tells which files have the same content."""

import hashlib
from collections import defaultdict


def hash_file(path):
    with open(path, "rb") as file:
        return {"path": path, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def group_copies(files):
    paths = defaultdict(list)
    for file in files:
        paths[file["sha256"]].append(file["path"])
    return {"files": len(files), "copies": [group for group in paths.values() if len(group) > 1]}
