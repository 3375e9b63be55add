"""Providers: what one must look like, and the recorder that every call to one passes through."""
