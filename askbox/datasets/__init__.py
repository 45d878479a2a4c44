"""Reading and writing datasets as files."""
