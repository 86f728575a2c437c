"""`helikon demo`: a refund agent (`refund`), the services that it acts on (`shop`), and the `tour`."""
