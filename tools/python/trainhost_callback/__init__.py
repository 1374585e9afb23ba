"""Serves a transformers.TrainerCallback to trainhost as a plugin of the public C ABI."""
