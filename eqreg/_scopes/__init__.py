"""What holds at each place of a nest."""
