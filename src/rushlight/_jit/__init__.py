"""`compile`: tracing calls, guarding what they depended on, and replaying them in native code."""
