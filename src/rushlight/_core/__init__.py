"""Dtypes, storages, tensors, schemas and dispatch: what every other layer stands on."""
