"""Excel workbooks, as item files and as results files."""
