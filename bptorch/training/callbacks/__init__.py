"""What happens between two blocks of epochs."""
