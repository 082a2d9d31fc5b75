"""The catalog: what is accepted, due, published and readable."""
