"""One cell, packed so that anyone can reproduce it without paddle-matrix. `files/` goes into the archive."""
