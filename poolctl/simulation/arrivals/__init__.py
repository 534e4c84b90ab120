"""Reading a CSV file of arrivals."""
