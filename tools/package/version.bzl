"""What `halyard --version` prints, and the package's version."""

VERSION = "0.1.0"
