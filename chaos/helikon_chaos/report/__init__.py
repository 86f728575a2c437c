"""What a trial looks like afterwards: in the terminal, as JSON and as a web page."""
