"""The kinds of question. Each module holds one's template, task, reading and price."""
