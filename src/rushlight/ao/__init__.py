"""Making a trained model smaller and faster: see `ao.quantization`."""
