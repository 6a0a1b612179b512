"""One module for each stage. `pipeline.graph` puts them in order."""
