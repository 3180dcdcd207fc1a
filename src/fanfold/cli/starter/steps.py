"""The steps of flow.yaml. Each is given the output of the node before it, and may also be `async`."""


def count_words(text: str) -> int:
    return len(text.split())


def summarize(counts: list[int]) -> dict[str, int]:
    return {"texts": len(counts), "words": sum(counts)}
