"""The provider interface, and the recorder that every call to a provider passes through."""
