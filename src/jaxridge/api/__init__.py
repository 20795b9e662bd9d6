"""The public functions: they check the input, call the layers below, and label the result."""
