"""Learning from weak labels: boxes from clicks, and background from NOP."""
