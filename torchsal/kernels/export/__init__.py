"""Stand-ins in plain torch, for ops whose definitions have no ONNX form or a slow one."""
