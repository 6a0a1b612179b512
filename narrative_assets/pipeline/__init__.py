"""The stages that fill a store. Each reads the one before it, and redoes nothing that is already done."""
