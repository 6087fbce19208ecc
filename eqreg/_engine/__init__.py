"""The walks over nests: comparing, flattening and fingerprinting."""
