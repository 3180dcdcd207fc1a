"""The one asyncio driver of the machine: slots, pools, timers, retries, commits and replay."""
