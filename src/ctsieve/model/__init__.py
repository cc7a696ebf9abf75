"""Trained models: the card, ONNX sessions, aggregation and detection."""
