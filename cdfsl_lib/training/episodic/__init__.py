"""Episodic training: its batches, its model selection and its entry point."""
