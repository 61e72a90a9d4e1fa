"""The fused GPU back end. Only ``limits`` and ``plan`` can be imported without Triton."""
