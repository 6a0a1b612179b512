"""The `narrative` command. Its modules import the library inside each command, so that `--help` is quick."""
