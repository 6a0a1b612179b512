"""The SweepWeave format: its typed model, its readers and its writer."""
