"""A finished model: its folder, its safe keeping, and translating with it."""
