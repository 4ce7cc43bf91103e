"""What commands and the page tell, as data. Nothing here prints."""
