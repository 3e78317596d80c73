"""The route from a user's folders to predictions."""
