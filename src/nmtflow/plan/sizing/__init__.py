"""What each step asks for."""
