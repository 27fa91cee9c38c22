"""The host smoke; hostsmoke/run starts it, and docs/cutover.md describes it."""
