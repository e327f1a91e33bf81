"""The MCP server and the command line. Its tools and commands are public; its Python modules are internal."""
