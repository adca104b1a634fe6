"""The default agent: what it believes, where it expects errors, and when it explores."""
