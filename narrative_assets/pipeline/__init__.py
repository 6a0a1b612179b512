"""The stages that fill a store, their order, and what follows from it: building, status, repair and the dry run."""
