"""A model as a graph of operations on columns, and that graph as SQL or ONNX."""
