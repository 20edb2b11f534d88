"""Acting: pure steps over explicit memory, the wrappers around them, and saved policies."""
