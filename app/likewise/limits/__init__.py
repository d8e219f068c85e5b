"""What a call may take."""
