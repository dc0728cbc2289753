"""Model files. The records in `fits` and `native`, and in `bridge.formats`, are the format."""
