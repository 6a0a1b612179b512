"""The games that an agent plays, behind one reset/step interface."""
