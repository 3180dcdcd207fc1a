"""The semantics of a run: answers in, requests out. No clock, I/O, randomness or asyncio."""
