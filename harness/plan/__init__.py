"""Cases, releases and card counts -> cells, and a cell -> its job. Pure."""
