"""What notebooks 20 and 21 need: a user's own images, advice about them, and the cost of our recipe."""
