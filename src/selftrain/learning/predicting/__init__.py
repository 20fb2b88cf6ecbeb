"""What a fitted model keeps, and how it gives a mean and a variance for new rows."""
