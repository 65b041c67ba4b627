"""The code interpreter of the code-interpreter-v1 template. docs/interpreter.md describes it."""
