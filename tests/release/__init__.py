"""What release 0.1.0 gave. Users have stored such values, so the files here never change."""
