"""What is written for the eye or for a program: it is dropped, obeyed, or turned into a pause."""
