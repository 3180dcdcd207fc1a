"""Looks packages up in an index."""


def new_dependencies(index, packages, found):
    if missing := [package for package in packages if package not in index]:
        raise LookupError(f"not in the index: {', '.join(missing)}")
    return sorted({needed for package in packages for needed in index[package]} - set(found))
