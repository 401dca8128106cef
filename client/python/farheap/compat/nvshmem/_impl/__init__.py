"""What `core` and `core.interop` are built on. It imports neither of them."""
