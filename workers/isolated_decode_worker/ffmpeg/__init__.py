"""FFmpeg as PyAV has it: its input, its log, its decoders and its scaler."""
