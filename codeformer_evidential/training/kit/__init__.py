"""Training on a rented machine with no network: pack here, run there, install the result here."""
