"""The Python kernel: IPython without Jupyter."""
