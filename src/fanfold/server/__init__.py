"""`fanfold serve`: the HTTP API and the page, a thin layer over the public engine and the store's reports."""
