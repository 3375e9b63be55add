"""Working with stored runs: finding, importing, comparing, calibrating and bundling them."""
