"""Reads a run's secrets, and hides them in whatever its steps give back.

`run` has the rules. `pieces` says which texts give a secret away, `index` finds thousands of texts at once, and
`spellings` finds one however it is escaped or cut.
"""

from fanfold.steps.secrets.index import Kept
from fanfold.steps.secrets.pieces import without_url_passwords
from fanfold.steps.secrets.run import ALL_SECRETS, Secrets

__all__ = ["ALL_SECRETS", "Kept", "Secrets", "without_url_passwords"]
