"""What sets up, starts and packages the project."""
