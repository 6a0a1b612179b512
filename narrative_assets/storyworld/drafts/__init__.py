"""Drafts: the compact form in which writers describe a story."""
