"""Measuring a model and a dataset: mAP, validation, audits and advice on stopping."""
