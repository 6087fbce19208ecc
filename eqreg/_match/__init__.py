"""`match`: a search for each array's recipe, a look at its siblings, and a verdict."""
