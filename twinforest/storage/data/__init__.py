"""Reading the data files that people have. docs/files.md describes what is read and what is refused."""
