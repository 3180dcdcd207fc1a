# %% Cells for Jupyter, or for an editor that runs `# %%` cells. A kernel's running event loop is no obstacle.
import fanfold
from fanfold import Flow


def count_words(text: str) -> int:
    return len(text.split())


texts = ["fan out", "and fold back"]
fanfold.map(count_words, texts)

# %% A flow at the end of a cell is drawn.
total = Flow.input(list[str]).map(count_words).reduce(lambda words, more: words + more, 0)
total  # noqa: B018

# %%
fanfold.run(total, texts).output  # noqa: B018
