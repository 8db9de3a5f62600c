"""Models as graphs that stand alone, which `export_native` and `onnx.export` both start from."""
