"""Sources on servers, which are fetched by ranges."""
