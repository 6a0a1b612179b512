"""Writing the corpus out as folders that the editor and `datasets.load_dataset` open."""
