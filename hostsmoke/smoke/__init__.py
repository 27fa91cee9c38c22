"""The host smoke; humanwork-sandbox-smoke starts it, and docs/smoke.md describes it."""
