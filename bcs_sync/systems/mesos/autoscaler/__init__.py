"""Scales applications and deployments on CPU and memory, in place of bcs-hpacontroller."""
