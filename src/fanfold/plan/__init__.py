"""Pure analysis of a document: its checks, and the tables that the machine runs on."""
