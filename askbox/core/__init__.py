"""The types that every other package shares: boxes, answers, settings, images and errors."""
