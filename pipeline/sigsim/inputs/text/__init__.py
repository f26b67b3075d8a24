"""What the readers of text and of spreadsheets share."""
