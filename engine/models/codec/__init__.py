"""A codec as a served model, which takes codes in place of text."""
