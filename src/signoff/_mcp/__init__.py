"""signoff over the Model Context Protocol. A set of tools is one file; `serve` takes any of them."""
